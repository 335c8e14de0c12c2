"""A capture names what is wrong with the path, and blames no healthy device for it."""
import json
import random
import subprocess

import pytest

import pcaps
from harness import BIN, anytest, run
from incast import RECEIVER, SWITCH_MAC, Incast, mac
from passive import assert_figure, blamed, found, keys, row, warned
from pcaps import Frame, aeth, reth
from traffic import ACK, MS, NAK, RNR, US, WIRE_BITS, Link, capture

FAST = {"gbps": 100, "length": 600 * US}


def pause_from(source, quanta):
    data = pcaps.pause(quanta)
    return data[:6] + source + data[12:]


def respond(link, at, psn, count, size=1024, gap=100):
    """The responses to one READ."""
    for n in range(count):
        opcode = 0x10 if count == 1 else 0x0d if n == 0 else 0x0f if n == count - 1 else 0x0e
        link.reply(at + n * gap, link.first_psn + psn + n, opcode,
                   aeth() * (opcode != 0x0e) + bytes(size))


def disturbed(frames):
    """Begun late, stamped in microseconds, and with one frame in a hundred missed."""
    draw = random.Random(1)
    return [Frame(ns // US * US, data) for ns, data in frames[len(frames) // 5:]
            if draw.random() > 0.01]


@pytest.mark.parametrize("fabric, at_sender, at_receiver", [
    ({}, [], []),
    ({"loss": 0.006}, ["path.loss"], ["path.loss"]),
    ({"loss": 0.01, "selective": True, "spray": 3000}, ["path.loss"], ["path.loss"]),
    ({"spray": 400}, ["path.reordering"], ["path.reordering"]),
    ({"spray": 3000}, ["path.reordering"], ["path.reordering"]),
    ({"spray": 3000, "selective": True}, [], []),
    ({"drain": 0.5}, [], ["np.backpressure"]),
    ({"senders": 3, "xoff": 60}, ["path.paused"], []),
    ({"senders": 2, "xoff": 84, "headroom": 3, "length": MS}, ["cp.headroom", "path.paused"],
     ["path.loss"]),
    ({"senders": 2, "xoff": 42, "headroom": 21, "heeds_pause": False, "length": MS,
      "kmin": 42, "controller": "none"},
     ["rp.heeds_pause", "path.loss"], ["path.loss"]),
    ({"senders": 2, "xoff": 63, "kmin": 21, "controller": "none", "length": MS},
     ["rp.heeds_cnp"], []),
    ({"senders": 2, "kmin": 7, "controller": "share", "length": MS}, [], []),
    ({"senders": 2, "kmin": 7, "controller": "share", "loss": 0.002, "length": 2 * MS},
     ["path.loss"], ["path.loss"]),
    ({"reads": True, "loss": 0.006}, ["path.loss"], ["path.loss"]),
    ({"reads": True, "spray": 800}, ["path.reordering"], ["path.reordering"]),
    ({"reads": True, "senders": 3, "xoff": 60}, ["path.paused"], []),
], ids=lambda value: "-".join(value))
def test_a_fabric_at_either_end(analyze, fabric, at_sender, at_receiver):
    incast = Incast(**{**FAST, **fabric})
    for frames, named in zip(incast.run().values(), (at_sender, at_receiver)):
        for result in analyze(frames, snap=128), analyze(disturbed(frames), snap=128):
            assert keys(result) == named and result["status"] == bool(named), result["verdict"]
            assert result["connection_totals"]["lost"] <= incast.lost


def test_losses_at_a_pause_that_also_names_an_idle_priority(analyze):
    frames = []
    for at, quanta in (200 * US, 0xffff), (250 * US, 0):
        frames.append(Frame(pcaps.EPOCH_NS + at, pause_from(SWITCH_MAC, {0: quanta, 4: quanta})))
    for qp in range(3):
        link = Link(frames, qp=qp, first_psn=qp << 20)
        link.burst(qp * 100, range(200))
        link.burst(200 * US + 100 + qp * 100, [200, 201], acked=False)
        link.ack(210 * US, 200, NAK)
        link.burst(251 * US + qp * 100, range(200, 400))
    assert keys(analyze(frames)) == ["cp.headroom", "path.paused"]


def test_many_holes_are_the_networks_loss(analyze):
    incast = Incast(senders=3, buffer=100, mtu=1024, length=1200 * US)
    result = analyze(incast.run()["receiver"], snap=128)
    totals = result["connection_totals"]
    assert totals["missed_by_capture"] == 0 and 256 < totals["lost"] <= incast.lost
    assert keys(result) == ["path.loss", "cp.marking"]
    assert "overflow" in result["findings"][0]["evidence"] and row(result, "harm")[0] > 0.1


@pytest.mark.parametrize("reads", [False, True])
def test_an_overflow_that_the_capture_ends_in(analyze, reads):
    incast = Incast(senders=3, buffer=100, gbps=400, message=32, length=150 * US, reads=reads)
    result = analyze(incast.run()["receiver"], snap=128)
    assert keys(result)[0] == "path.loss" and result["connection_totals"]["missed_by_capture"] == 0


def test_what_passed_before_a_late_start_is_not_lost(analyze):
    link = Link()
    link.burst(0, range(400, 420), acked=False)
    link.ack(21 * US, 10, NAK)
    link.burst(30 * US, [10], acked=False)
    assert analyze(link.frames)["connection_totals"]["lost"] == 1


@pytest.mark.parametrize("answered_ms, status", [(1, 3), (3.9, 0)])
def test_answers_that_stop(analyze, answered_ms, status):
    link = Link()
    link.stream(4 * MS, lambda _: 5e9)
    result = analyze([frame for frame in link.frames if frame.data[42] != ACK
                      or frame.time_ns < pcaps.EPOCH_NS + answered_ms * MS], snap=128)
    assert (result["status"], keys(result)) == (status, [])


@pytest.mark.parametrize("source, priority, stop_ns", [
    (SWITCH_MAC, 3, 16384 * 512 / 400), (mac(RECEIVER), 1, 0)], ids=["faster link", "other class"])
def test_pauses_that_a_full_100g_flow_need_not_wait_out(analyze, source, priority, stop_ns):
    frames = Incast(**FAST).run()["sender"]
    pause = pause_from(source, {priority: 16384})
    period = round(100 * US - stop_ns)
    frames = [Frame(ns + round(((ns - pcaps.EPOCH_NS) // period + 1) * stop_ns), data)
              for ns, data in frames]
    frames += [Frame(pcaps.EPOCH_NS + n * 100 * US, pause) for n in range(7)]
    result = analyze(frames, snap=128)
    assert blamed(result) == [] and result["status"] == 3


def test_frames_that_only_the_far_tap_saw_break_no_pause(tmp_path):
    """The sender's capture misses the last frames before each pause, which a queue then holds."""
    near, far = Link(), Link()
    for at, base in ((n * 100 * US, n * 40) for n in range(8)):
        for n in range(40):
            late = max(n - 31, 0) * 6 * US
            for link, data_ns, ack_ns in (near, 0, 6 * US), (far, 2 * US, 4 * US):
                if link is far or not late:
                    link.write(at + n * US + data_ns + late * (link is far), base + n, tos=106)
                link.ack(at + n * US + ack_ns + late, base + n, tos=106)
        for after, quanta in (40, 0xffff), (70, 0xffff), (99, 0):
            near.add(at + after * US, pause_from(SWITCH_MAC, {3: quanta}))
    for name, link in ("near", near), ("far", far):
        (tmp_path / name).write_bytes(capture(link.frames))
    done = anytest("analyze", tmp_path / "near", tmp_path / "far", "--json")
    assert keys(json.loads(done.stdout)) == ["path.paused"]


def test_one_slow_qp_among_those_of_a_nic(analyze):
    frames = []
    for receiver, gbps in (1, 8), (2, 8), (3, 1):
        frames += [Frame(ns, data[:33] + bytes([receiver]) + data[34:])
                   for ns, data in Incast(gbps=gbps, length=4 * MS).run()["sender"]
                   if data[42] != ACK]
    assert found(analyze(frames, snap=128)) == [("path.slow_flow", "path", "to 10.0.0.3")]


@pytest.mark.parametrize("end, fabric", [
    ("sender", {"increase": 55 * US, "floor": 0.1, "length": 8 * MS, "kmin": 5}),
    ("receiver", {"increase": 100 * US, "floor": 2, "length": 1800 * US, "kmin": 20, "gbps": 40,
                  "mtu": 1024, "message": 256, "seed": 22})])
def test_steps_that_show_late_give_no_wrong_period(analyze, end, fabric):
    result = analyze(Incast(senders=2, delay=5 * US, **fabric).run()[end], snap=128)
    figure = (result["undetermined"] | result["measured"])["rp.increase_period"]
    assert figure.get("low", 0) <= fabric["increase"] <= figure.get("high", MS)
    assert "value" in figure or end == "receiver"


def test_a_rate_between_two_cuts_is_no_floor(analyze):
    incast = Incast(senders=8, gbps=200, mtu=1024, message=4, length=370 * US, kmin=60,
                    decrease=50 * US, floor=2, delay=5 * US, seed=145)
    assert "rp.min_rate" not in analyze(incast.run()["sender"], snap=128)["measured"]


def test_goodput_leaves_out_resends_and_headers(analyze):
    result = analyze(Incast(loss=0.006, **FAST).run()["sender"], snap=128)
    rate, goodput, harm = row(result, "rate", "goodput", "harm")
    assert goodput == pytest.approx(rate * (1 - harm) * 4096 / 4178, rel=0.04) and harm > 0.05
    assert "bad link" in result["findings"][0]["evidence"]


def rewritten(frames, rewrite):
    return [Frame(ns, rewrite(data)) for ns, data in frames]


def test_whose_pauses_they_are(analyze):
    frames = Incast(drain=0.4, **FAST).run()["receiver"]
    result = analyze(frames, snap=128)
    assert found(result) == [("np.backpressure", "np", "10.0.0.100")]
    assert result["pauses"][0]["host"] == "10.0.0.100"
    assert row(result, "paused_share")[0] == pytest.approx(0.6, abs=0.03)
    # A router's address is the next hop of the data too, but its replies have come further.
    routed = rewritten(frames, lambda data: data[:22] + b"\x3e" + data[23:]
                       if data[6:13] == mac(RECEIVER) + b"\x08" else data)
    assert keys(analyze(routed, snap=128)) == ["path.paused"]
    plain = rewritten(frames, lambda data: (data[:14] + b"\0\1" + data[24:26]).ljust(60, b"\0")
                      if data[12] == 0x88 else data)
    assert keys(analyze(plain, snap=128)) == ["path.global_pause"]


@pytest.mark.parametrize("dscp, replies_stop, named", [
    (26, False, ["rp.heeds_pause"]), (0, False, []), (26, True, [])])
def test_data_under_a_pause_that_may_not_be_its_own(analyze, dscp, replies_stop, named):
    link = Link()
    link.stream(600 * US, lambda at: 25e9, tos=dscp << 2 | 2)
    if replies_stop:  # the switch pauses the receiver, and not the data that goes to it
        link.frames[:] = [frame for frame in link.frames
                          if len(frame.data) > 100 or (frame.time_ns // US) % 100 < 50]
    for at in range(50 * US, 600 * US, 100 * US):
        link.add(at, pause_from(SWITCH_MAC, {3: 0xffff}))
        link.add(at + 45 * US, pause_from(SWITCH_MAC, {3: 0}))
    assert keys(analyze(link.frames, snap=128)) == named


@pytest.mark.parametrize("ends, named", [(2, ["path.deadlock"]), (3, ["path.pause_storm"] * 3)])
def test_storms_that_hold_each_other(analyze, ends, named):
    link = Link()
    link.burst(0, range(10))
    for at in range(20 * US, 8 * MS, 160 * US):
        for end in range(ends):
            link.add(at + end, pause_from(mac(250 + end), {3: 0xffff}))
    assert keys(analyze(link.frames)) == named


@pytest.mark.parametrize("at_sender", [True, False])
def test_a_link_that_flaps(analyze, at_sender):
    link = Link()
    link.burst(0, range(20))
    link.burst(20 * US, range(20, 24 if at_sender else 22), acked=not at_sender)
    for rung in range(1, 5 * at_sender):
        link.burst(rung * 67 * MS + 25 * US, range(20, 24), acked=False)
    link.burst(335 * MS + 25 * US, range(20, 40))
    result = analyze(link.frames)
    assert keys(result) == ["path.outage"] and "nothing for 335 ms" in result["verdict"]
    if at_sender:
        assert_figure(result, "rp.ack_timeout", 67 * MS, 0.01)
    else:
        assert "rp.ack_timeout" in result["undetermined"]


@pytest.mark.parametrize("naks, stalls", [(7, True), (6, False)])
def test_rnr_naks_in_a_row(analyze, naks, stalls):
    link = Link()
    for n in range(naks + 1):
        link.request(n * 650 * US, 0, 0x04, bytes(64))
        link.ack(n * 650 * US + 5 * US, 0, RNR + 12 if n < naks else 0x1f)
    assert keys(analyze(link.frames)) == ["np.rnr_stall"] * stalls


def messages(link, gbps_at, count=12, start=0, **fields):
    """WRITEs of 16 packets, whose gaps follow `gbps_at(message)`."""
    at = start
    for psn in range(count * 16):
        last = psn % 16 == 15
        link.request(at, psn, 8 if last else 7 if psn % 16 else 6,
                     reth(16384) * (not psn % 16) + bytes(1024), ack_req=last, **fields)
        if last:
            link.ack(at + 6 * US, psn)
        at += WIRE_BITS * 0.9857 / gbps_at(psn // 16)


@pytest.mark.parametrize("gbps, sender, receiver, start, slow", [
    (13, 4, 104, 0, True), (70, 4, 104, 0, False),
    (25, 4, 104, 0, False),  # its link's whole speed
    (13, 4, 101, 0, False),  # an incast of its own
    (13, 4, 104, MS, False),  # alone at that time
])
def test_a_connection_that_is_slower_than_its_like(analyze, gbps, sender, receiver, start, slow):
    frames = []
    for n in 1, 2, 3:
        messages(Link(frames, n, 100 + n), lambda _: 100, count=40)
    messages(Link(frames, sender, receiver), lambda _: gbps, start=start)
    result = analyze(frames, snap=128)
    assert found(result) == [("path.slow_flow", "path", "to 10.0.0.104")] * slow
    assert not slow or row(result, "requester", "harm_text") == ("10.0.0.4", "slow")


def test_qps_that_share_a_nic_and_a_port(analyze):
    frames = []
    messages(Link(frames, 2, 102), lambda _: 100, count=40)
    for qp in range(4):
        link = Link(frames, qp=qp, first_psn=qp << 20)
        link.port, link.dest_qp = 49152, 500 + qp
        messages(link, lambda _: 25, start=qp * 88)
    result = analyze(frames, snap=128)
    assert result["status"] == 0 and warned(result, "source port 49152")


@pytest.mark.parametrize("cnp", [False, True])
def test_a_rate_that_sinks(analyze, cnp):
    link = Link()
    messages(link, lambda message: 100 if message < 6 else 0.05)
    if cnp:
        link.cnp(8 * US)
    assert keys(analyze(link.frames, snap=128)) == ["path.slow_flow"] * (not cnp)


@pytest.mark.parametrize("size, next_psn, late, named", [
    (3072, 3, True, []), (3072, 2, True, ["rp.psn_misuse"]), (16384, 4, False, ["path.mtu"]),
    (16384, 32, True, [])])  # the capture missed a READ
def test_the_psns_that_a_read_takes(analyze, size, next_psn, late, named):
    link = Link()
    link.request(0, 0, 0x0c, reth(size))
    link.request(MS if late else 200, next_psn, 0x0c, reth(size))
    respond(link, 7 * US, 0, size // 1024, gap=90)
    result = analyze(link.frames)
    assert keys(result) == named and row(result, "timeouts") == (0,)


@pytest.mark.parametrize("delay, named", [(2 * US, "path.reordering"), (None, "path.loss")])
def test_read_responses_that_are_late_or_lost(analyze, delay, named):
    link = Link()

    def respond(at, psn):
        link.reply(at, link.first_psn + psn, 0x0e, bytes(1024))

    for at, base in ((n * 100 * US, n * 8) for n in range(5)):
        link.request(at, base, 0x0c, reth(8192))
        for n in range(8):
            if n != 3 or delay:
                respond(at + 10 * US + n * 100 + (delay if n == 3 else 0), base + n)
        link.request(at + 11 * US, base + 3, 0x0c, reth(5120))
        for n in range(3, 8):
            respond(at + 21 * US + n * 100, base + n)
    assert keys(analyze(link.frames)) == [named]


def test_psns_that_no_packet_ever_had(analyze):
    link = Link()
    messages(link, lambda _: 25, count=1)
    for n in range(5):
        link.burst(20 * US + n * 2 * MS, [17, 18], acked=False)
    link.ack(26 * US, 16, NAK)
    assert keys(analyze(link.frames)) == ["rp.psn_misuse"]


@pytest.mark.parametrize("fabric, ends", [
    ({"senders": 8, "kmin": 100, "mtu": 1024, "length": 2500 * US}, ["sender"]),
    ({"senders": 2, "kmin": 100, "mtu": 1024, "length": 4 * MS}, ["sender", "receiver"])])
def test_dcqcn_is_read_off_an_incast(analyze, fabric, ends):
    taps = Incast(message=64, **fabric).run()
    for end in ends:
        result = analyze(taps[end], snap=128)
        assert_figure(result, "rp.increase_period", 300 * US, 0.05)
        assert result["status"] == 0
    if fabric["senders"] == 8:
        assert_figure(result, "rp.min_rate", 1e9, 0.02)
        assert_figure(result, "rp.decrease_period", 4 * US, 0.1)
    late = analyze(disturbed(taps["sender"]), snap=128)
    assert "rp.first_cut" not in late["measured"] and blamed(late) == []


REORDER = """role = "rp"; duration = "400us"; mtu = 4096; measures = ["requester", "passive"];
flows = ({ message = "64KiB"; });
rules = ({ action = "reorder"; round = 1; every = 100; distance = %d; });"""


@pytest.mark.parametrize("distance", [3, 12])
def test_reordering_that_a_scenario_injects_blames_nobody(tmp_path, distance):
    (tmp_path / "s.cfg").write_text(REORDER % distance)
    done = run(tmp_path / "run", tmp_path / "s.cfg", {"tester.pcap": "true"})
    assert done.result["packets"]["nak"] > 10
    seen = anytest("analyze", done.folder / "frames.pcapng", "--json")
    assert json.loads(seen.stdout)["findings"] == []


def test_a_run_is_judged_by_the_same_rules(tmp_path):
    (tmp_path / "s.cfg").write_text("""role = "cp"; duration = "300us";
        flows = ({ rate = "50%"; open_loop = false; });""")
    assert "connections" not in run(tmp_path / "sound", tmp_path / "s.cfg").result
    done = run(tmp_path / "lossy", tmp_path / "s.cfg", {"model.switch.loss": 0.01}, status=1)
    assert keys(done.result) == ["path.loss"] and done.result["connection_totals"]["lost"]


def test_a_run_whose_senders_do_not_begin_at_the_first(tmp_path):
    (tmp_path / "s.cfg").write_text("""role = "np"; duration = "100us"; measures = ["passive"];
        flows = ({ rate = "10%"; first_sender = 255; });""")
    assert row(run(tmp_path / "run", tmp_path / "s.cfg").result, "lost") == (0,)


def test_the_shared_cases(captures):
    done = subprocess.run([captures.parent / "cases" / "check", BIN / "anytest"],
                          capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("sets, said", [
    ({"model.switch.loss": 0.05}, "packets did not arrive"),
    ({"model.switch.loss": 0.05, "flows.open_loop": "false", "record": "summary"},
     "packets did not arrive"),
    ({"role": "np", "flows.rate": "100%", "mtu": 4096, "model.np.drain_rate": "40Gbps",
      "model.switch.pfc": "true", "record": "summary"}, "pause"),
])
def test_trouble_that_a_run_cannot_judge_is_still_named(tmp_path, sets, said):
    (tmp_path / "s.cfg").write_text('role = "cp"; duration = "2ms"; flows = ({ rate = "20%"; });')
    verdict = run(tmp_path / "run", tmp_path / "s.cfg", sets).result["verdict"]
    assert verdict.startswith("Simulated: no finding, but ") and said in verdict


def test_scattered_losses_under_one_nak_are_no_burst(tmp_path):
    (tmp_path / "s.cfg").write_text("""role = "cp"; duration = "5ms";
        flows = ({ qps = 4; rate = "20%"; open_loop = false; });""")
    done = run(tmp_path / "run", tmp_path / "s.cfg", {"model.switch.loss": 0.05}, status=1)
    assert "It looks like a bad link" in done.result["findings"][0]["evidence"]


def test_a_short_packet_inside_a_message_leaves_the_mtu_as_it_was(analyze):
    link = Link()
    link.request(0, 0, 0x0c, reth(3072))
    respond(link, 7 * US, 0, 3)
    link.request(MS, 2, 0x0c, reth(3072))
    respond(link, MS + 7 * US, 3, 3, size=64)
    assert keys(analyze(link.frames)) == ["rp.psn_misuse"]


@pytest.mark.parametrize("on_acks, status", [(True, 0), (False, 3)])
def test_marks_on_acks_or_on_a_tunnel_blame_no_receiver(analyze, on_acks, status):
    silent, other = Link(), Link(receiver=101)
    for psn in range(20):
        silent.write(psn * US, psn)
        silent.ack(psn * US + 5001, psn, tos=2 + on_acks)
    other.burst(0, range(20), tos=3)
    other.cnp(4 * US)
    frames = silent.frames if on_acks else [
        Frame(ns, pcaps.vxlan(data, tos=2 + (data[42] != ACK))) for ns, data in silent.frames]
    assert analyze(frames + other.frames)["status"] == status


@pytest.mark.parametrize("quiet, said", [(2 * US, "No finding"), (20 * MS, "waited 20 ms")])
def test_without_replies_only_a_silence_is_a_standstill(analyze, quiet, said):
    link = Link()
    link.burst(0, range(300), acked=False, gap=100 * US)
    link.burst(299 * 100 * US + quiet, range(297, 600), acked=False, gap=100 * US)
    assert said in analyze(link.frames)["verdict"]


def test_a_loss_that_is_named_for_all_receivers_explains_their_timeouts(analyze):
    frames = []
    for n in range(4):
        link, start = Link(frames, n + 1, 100 + n), n * 30 * MS
        link.burst(start, range(20))
        link.write(start + 100 * US, 20)
        link.burst(start + 20 * MS, range(20, 40))
    result = analyze(frames)
    assert keys(result) == ["path.loss"] and "stood still" not in result["verdict"]


def test_a_nak_with_a_code_that_has_no_name(analyze):
    link = Link()
    link.burst(0, range(20))
    link.write(100 * US, 20)
    link.ack(105 * US, 20, NAK + 4)
    assert keys(analyze(link.frames)) == ["np.fatal_nak"]


@pytest.mark.parametrize("write, read", [(8, 0), (0, 64), (1024, 1024)])
def test_goodput_is_the_payload_of_any_verb(analyze, write, read):
    link, psn = Link(), 0
    for at in range(0, 2 * MS, 10 * US):
        if write:
            link.burst(at, [psn], size=write)
        if read:
            link.request(at + 6 * US, psn + bool(write), 0x0c, reth(read))
            respond(link, at + 9 * US, psn + bool(write), 1, read)
        psn += bool(write) + bool(read)
    assert row(analyze(link.frames), "goodput")[0] == pytest.approx((write + read) * 8e5, rel=0.01)


@pytest.mark.parametrize("opcode, size, status", [(0xaa, 1024, 3), (0xc0, 16, 0)])
def test_another_transport_is_not_judged_but_a_probe_is_no_matter(analyze, opcode, size, status):
    link = Link()
    link.burst(0, range(100))
    for psn in range(4):
        Link(link.frames, 2, 101).request(psn * US, psn, opcode, bytes(size))
    assert analyze(link.frames)["status"] == status


def test_a_rate_that_sinks_where_no_cnp_could_show(analyze):
    link = Link()
    messages(link, lambda message: 100 if message < 6 else 0.05)
    result = analyze([frame for frame in link.frames if frame.data[42] != ACK], snap=128)
    assert result["status"] == 3 and "sank" in result["verdict"]


def test_a_slow_connection_among_very_many(analyze):
    fast, slow = Link(), Link(sender=2, receiver=101)
    messages(fast, lambda _: 100, count=4)
    messages(slow, lambda _: 13, count=3)
    frames = [Frame(ns, data[:27] + n + data[29:31] + n + data[33:])
              for n in ((n + 1).to_bytes(2, "big") for n in range(1024))
              for ns, data in fast.frames]
    assert found(analyze(frames + slow.frames, snap=96)) == [
        ("path.slow_flow", "path", "to 10.0.0.101")]


def test_naks_that_a_scenario_asks_for_are_no_trouble(tmp_path):
    assert run(tmp_path / "run", "np/rnr-timer").result["verdict"].startswith(
        "Simulated: no finding; ")


def marked_acks(frames):
    return [Frame(ns, data[:15] + bytes([data[15] | 3 * (data[42] == ACK)]) + data[16:])
            for ns, data in frames]


def test_marks_on_acks_explain_no_slow_sender(analyze):
    link = Link()
    messages(link, lambda message: 100 if message < 6 else 0.05)
    assert keys(analyze(marked_acks(link.frames), snap=58)) == ["path.slow_flow"]


def test_marks_on_acks_hide_no_sender_that_ignores_cnps(analyze):
    frames = Incast(**FAST | {"senders": 2, "xoff": 63, "kmin": 21, "controller": "none",
                              "length": MS}).run()["sender"]
    assert keys(analyze(marked_acks(frames), snap=58)) == ["rp.heeds_cnp"]


@pytest.mark.parametrize("connections, classes, silent", [(2048, 0, True), (0, 32, False)])
def test_pauses_beyond_those_that_are_followed_accuse_nobody(analyze, connections, classes, silent):
    def pause(at, source, quanta):
        held.add(at, pause_from(source, {0: quanta}))

    held, other = Link(), Link(sender=2, receiver=101)
    for n in range(classes):
        pause(0, bytes([2, 9, 0, 0, 0, n]), 1)
    for n in range(connections):
        held.add(MS + 1, pcaps.roce("10.0.1.1", "10.0.1.2", 0x04, 9 + n, 0, bytes(4)))
    pause(MS, SWITCH_MAC, bool(connections))
    messages(held, lambda _: 100, count=20, start=2 * MS)
    # It stops inside each message, or inside one for long.
    stops = [(2 * MS + 700 + n * 1400, 12 * MS if silent else 5 * US)
             for n in range(1 if silent else 19)]
    held.frames = [Frame(ns + sum(stop for at, stop in stops if at < ns - pcaps.EPOCH_NS), data)
                   for ns, data in held.frames]
    for n, (at, stop) in enumerate(stops):
        for since in range(0, stop, 200 * US):
            pause(at + n * stop + since, SWITCH_MAC, 0xffff)
        pause(at + (n + 1) * stop, SWITCH_MAC, 0)
    messages(other, lambda _: 100, count=1 if silent else 300, start=2 * MS)
    result = analyze(held.frames + other.frames, snap=96)
    assert result["status"] and not {"path.slow_flow", "path.outage"} & set(keys(result))


@pytest.mark.parametrize("new_qp", [True, False])
def test_a_qp_number_that_is_used_again_with_its_first_psn(analyze, new_qp):
    """If it is the old QP, its ACKs were lost beyond the capture point."""
    link = Link(first_psn=0)
    for start in 0, 500 * MS:
        for psn in range(1000 if start else 100):
            link.write(start + psn * US, psn, size=512 if new_qp and start else 1024)
            msn = psn + 1 if new_qp or not start else max(psn + 1, 100)
            link.reply(start + psn * US + 5001, psn, ACK, (0x1f << 24 | msn).to_bytes(4, "big"))
    result = analyze(link.frames, snap=96)
    assert ("path.outage" in keys(result)) != new_qp
    assert not new_qp or result["verdict"].startswith("No verdict, because the capture was judged")

"""What a capture alone shows: connections, figures and findings, each with its innocent twin."""
import pytest

import pcaps
from harness import POSTED, anytest, run
from passive import assert_figure, blamed, found, keys, row, warned
from pcaps import Frame, aeth, reth
from traffic import ACK, MS, NAK, RNR, US, WIRE_BITS, Link, capture


def losses(count, resume=0, delay=3 * US, seen=True, naks=1):
    """Rounds of ten packets whose fifth is lost; the resend starts `resume` packets from it."""
    link = Link()
    for at, base in ((n * 200 * MS, n * 10) for n in range(count)):
        link.burst(at, range(base, base + 4))
        link.burst(at + 4 * US, range(base + 4 + (not seen), base + 10), acked=False)
        for n in range(naks):
            link.ack(at + 11 * US + n * 10, base + 4, NAK)
        link.burst(at + 11 * US + delay, range(base + 4 + resume, base + 10), acked=resume <= 0)
        if resume > 0:
            link.burst(at + 67 * MS, range(base + 4, base + 10))
    return link.frames


def test_the_table_of_a_healthy_connection(analyze):
    link = Link()
    link.burst(0, range(100), tos=26 << 2 | 2)
    link.cnp(50 * US)
    result = analyze(link.frames, snap=128)
    assert found(result) == [] and warned(result, "DSCP differs by direction")
    assert row(result, "requester", "requester_qpn", "messages", "lost", "resends", "cnps") == (
        "10.0.0.1", 100, 100, 0, 0, 1)
    assert row(result, "rate", "icrc_good", "icrc_not_captured") == (WIRE_BITS * 1e6, 101, 100)
    assert row(result, "dscp") == ({"request": [26], "ack": [0], "cnp": [48]},)
    assert result["connections"][0]["round_trip_ns"]["mean"] == 5001
    assert warned(result, "no CE mark was captured")


@pytest.mark.parametrize("seen", [True, False])
def test_a_repaired_loss_is_the_paths(analyze, seen):
    result = analyze(losses(4, seen=seen))
    assert found(result) == [("path.loss", "path", "to 10.0.0.100")]
    assert row(result, "lost", "naks", "timeouts", "missed_by_capture", "messages", "resends") == (
        4, 4, 0, 0, 40, 24 if seen else 20)


@pytest.mark.parametrize("options, role, words", [
    ({"count": 1, "resume": 1}, "rp", "skips"),
    ({"count": 3, "resume": 1, "seen": False}, "rp", "skips"),
    ({"count": 1, "resume": -4}, "rp", "further"),
    ({"count": 2, "delay": 67 * MS}, "rp", "does not resend"),
    ({"count": 1, "naks": 5}, "np", "many NAKs"),
])
def test_a_go_back_n_breach(analyze, options, role, words):
    result = analyze(losses(**options))
    assert blamed(result) == [(f"{role}.go_back_n", role, "10.0.0.1" + "00" * (role == "np"))]
    assert words in result["verdict"]


@pytest.mark.parametrize("options", [{"resume": 1, "seen": False}, {"delay": 67 * MS}])
def test_what_a_second_loss_explains_blames_nobody(analyze, options):
    result = analyze(losses(1, **options))
    assert found(result) == [] and warned(result, "no device is blamed")


@pytest.mark.parametrize("gaps", [2, 3])
def test_gaps_that_draw_no_nak(analyze, gaps):
    link = Link()
    for n in range(gaps):
        link.burst(n * 100 * MS, [n * 5])
        link.burst(n * 100 * MS + US, range(n * 5 + 2, n * 5 + 5), acked=False)
        link.burst(n * 100 * MS + 67 * MS, range(n * 5 + 1, n * 5 + 5))
    assert blamed(analyze(link.frames)) == [("np.go_back_n", "np", "10.0.0.100")] * (gaps == 3)


def test_the_captures_loss_is_not_the_networks(analyze):
    link = Link()
    link.burst(0, range(1000))
    kept = [frame for n, frame in enumerate(link.frames) if n % 6 != 2]
    result = analyze(kept)
    assert row(result, "lost", "missed_by_capture", "resends") == (0, 333, 0)
    assert found(result) == [] and warned(result, "capture itself missed: 333")


def test_any_one_frame_missing_from_a_recovery_is_no_finding(analyze):
    frames = losses(1)
    for n in range(len(frames)):
        assert found(analyze(frames[:n] + frames[n + 1:])) == [], n


@pytest.mark.parametrize("lag", [0, 300, 20 * US])
def test_a_mirrors_copies_count_once(analyze, lag):
    link = Link(losses(3))
    link.burst(900 * MS, range(30, 200))
    copies = [Frame(ns + lag, data) for ns, data in link.frames]
    plain, mirrored = analyze(link.frames), analyze(link.frames + copies)
    assert mirrored["about"]["copied_frames"] == len(copies) and found(mirrored) == found(plain)
    assert (mirrored["packets"], mirrored["connections"]) == (plain["packets"],
                                                              plain["connections"])


def test_a_mark_on_the_copy_alone_is_kept(analyze):
    link = Link()
    link.burst(0, range(20), acked=False)
    link.burst(400, range(20), acked=False, tos=3)
    assert row(analyze(link.frames), "frames", "ce", "resends") == (20, 20, 0)


def test_resending_everything_is_not_taken_for_copies(analyze):
    link = Link()
    for n in range(20):
        link.burst(n * 50 * US, range(n * 3, n * 3 + 3), acked=False)
        link.ack(n * 50 * US + 7 * US, n * 3, NAK)
        link.burst(n * 50 * US + 9 * US, range(n * 3, n * 3 + 3))
    result = analyze(link.frames)
    assert (result["about"]["copied_frames"], result["packets"]["retransmitted"]) == (0, 60)


def test_strays_are_not_timeouts(analyze):
    link = Link()
    link.burst(0, [0, 1, 1, 2, 4, 3, 5, 6, 2, 7], acked=False)
    link.ack(20 * US, 7)
    assert row(analyze(link.frames), "duplicates", "reordered", "timeouts", "lost") == (2, 1, 0, 0)


def test_reads_take_a_psn_for_each_response(analyze):
    link = Link()

    def respond(at, psns):
        for n, psn in enumerate(psns):
            opcode = 0x0d if n == 0 else 0x0f if psn % 4 == 3 else 0x0e
            link.reply(at + n * US, link.first_psn + psn, opcode,
                       aeth() * (opcode != 0x0e) + bytes(1024))

    for n in range(3):
        link.request(n * US, n * 4, 0x0c, reth(4096))
    respond(10 * US, range(4))
    respond(14 * US, range(4, 8))
    respond(18 * US, [8, 10, 11])
    link.request(23 * US, 9, 0x0c, reth(3072))
    respond(30 * US, [9, 10, 11])
    result = analyze(link.frames)
    assert row(result, "messages", "lost", "missed_by_capture", "timeouts") == (3, 1, 0, 0)
    assert found(result) == []


def test_one_direction_withholds_loss(analyze):
    result = analyze([frame for frame in losses(3, resume=1) if len(frame.data) > 100])
    assert row(result, "lost", "timeouts", "round_trip_ns") == (None, None, None)
    assert found(result) == [] and warned(result, "none of their replies")
    assert "rp.ack_timeout" in result["undetermined"]


@pytest.mark.parametrize("naks, status", [(2, 0), (30, 3)])
def test_naks_are_harm_even_without_their_requests(analyze, naks, status):
    link = Link()
    for n in range(naks):
        link.ack(n * 20 * US, n * 5, NAK)
        link.ack(n * 20 * US + 10 * US, n * 5 + 3)
    result = analyze(link.frames)
    assert result["status"] == status and ("drew 30 NAKs" in result["verdict"]) == bool(status)


@pytest.mark.parametrize("requests, others_ms, status", [(8, 200, 3), (1, 200, 0), (8, 50, 0)])
def test_requests_that_stay_unanswered_are_an_outage(analyze, requests, others_ms, status):
    link = Link()
    link.burst(0, range(20))
    link.burst(300 * US, range(20, 20 + requests), acked=False)
    Link(link.frames, sender=2, receiver=101).burst(0, range(others_ms), gap=MS)
    result = analyze(link.frames)
    assert result["status"] == status and ("unanswered" in result["verdict"]) == bool(status)


def test_coarse_timestamps_withhold_the_round_trip(analyze):
    result = analyze([Frame(ns // MS * MS, data) for ns, data in losses(3)])
    assert row(result, "round_trip_ns", "lost") == (None, 3) and warned(result, "too coarse")
    assert blamed(result) == []


def test_uncertain_pairs_are_not_judged(analyze):
    frames = losses(1, resume=1)
    twin = Link(frames)
    for psn in range(10):
        twin.add(psn * 100, pcaps.roce(*twin.ends, 0x04, 9, twin.first_psn + psn, port=twin.port))
    result = analyze(frames)
    assert found(result) == [] and warned(result, "withheld: 1, because their directions")


def ladder(waits, answered=True, size=1024):
    link, at = Link(), 10 * US
    link.burst(0, [0], size=64)
    for wait in [0] + waits:
        at += wait
        link.burst(at, [1, 2], acked=False, size=size)
    if answered:
        link.ack(at + 6 * US, 2)
    return link.frames


def test_the_ack_timeout(analyze):
    result = analyze(ladder([67 * MS] * 4))
    assert_figure(result, "rp.ack_timeout", 67 * MS, 0.001)
    assert keys(result) == ["path.outage"] and row(result, "timeouts") == (4,)


def test_a_doubling_ladder(analyze):
    result = analyze(ladder([2 * MS, 4 * MS, 8 * MS, 16 * MS]))
    assert blamed(result) == [("rp.resend_ladder", "rp", "10.0.0.1")]
    assert "2 ms, 4 ms, 8 ms, 16 ms" in result["findings"][-1]["evidence"]


@pytest.mark.parametrize("rungs, size, small_pass, named", [
    (2, 4096, True, []), (3, 4096, True, ["path.mtu"]), (3, 4096, False, ["path.unanswered"]),
    (3, 1024, True, ["path.unanswered"])])
def test_resends_that_are_never_answered(analyze, rungs, size, small_pass, named):
    frames = ladder([MS] * rungs, False, size)
    Link(frames, qp=1, first_psn=0).burst(0, range(4 * small_pass), gap=MS, size=64)
    assert keys(analyze(frames)) == named


@pytest.mark.parametrize("hops", [1, 64])
def test_a_hop_limit_of_one(analyze, hops):
    frames = [Frame(ns, data[:22] + bytes([hops]) + data[23:])
              for ns, data in ladder([MS] * 3, False)[2:]]
    assert found(analyze(frames)) == [("path.hop_limit", "path", "to 10.0.0.100")] * (hops == 1)


@pytest.mark.parametrize("code, wait, stalls", [(0, 655_360_000, True), (12, 640_000, False)])
def test_an_rnr_wait(analyze, code, wait, stalls):
    link = Link()
    link.request(0, 0, 0x04, bytes(64))
    link.ack(5 * US, 0, RNR + code)
    link.request(wait + 6 * US, 0, 0x04, bytes(64))
    link.ack(wait + 11 * US, 0)
    result = analyze(link.frames)
    assert row(result, "rnr_wait_ns", "timeouts", "lost") == (wait, 0, 0)
    assert found(result) == [("np.rnr_stall", "np", "10.0.0.100")] * stalls
    assert not stalls or "code 0 means 655.4 ms" in result["findings"][0]["evidence"]


def test_a_refused_request(analyze):
    link = Link()
    link.write(0, 0)
    link.ack(5 * US, 0, NAK + 2)
    assert found(analyze(link.frames)) == [("np.fatal_nak", "np", "10.0.0.100")]


@pytest.mark.parametrize("index, named", [(8, ["path.icrc"]), (0, [])])
def test_damage_counts_when_it_draws_a_resend(analyze, index, named):
    frames = losses(1)
    frames[index] = Frame(frames[index].time_ns, frames[index].data[:-4] + bytes(4))
    assert keys(analyze(frames)) == named


@pytest.mark.parametrize("silent", [[], [101], [100, 101]])
def test_marks_that_are_never_answered(analyze, silent):
    frames = []
    for receiver in (100, 101):
        link = Link(frames, receiver=receiver)
        link.burst(0, range(20), tos=3)
        if receiver not in silent:
            link.cnp(4 * US)
    assert found(analyze(frames)) == [("np.sends_cnp", "np", "10.0.0.101")] * bool(silent)


@pytest.mark.parametrize("other_sends_cnps", [False, True])
@pytest.mark.parametrize("becn", [0, 0x40])
def test_marks_that_are_echoed_in_acks(analyze, other_sends_cnps, becn):
    echoing, other = Link(), Link(receiver=101)
    echoing.burst(0, range(20), tos=3)
    frames = [Frame(ns, data[:46] + bytes([becn * (data[42] == ACK)]) + data[47:])
              for ns, data in echoing.frames]
    if other_sends_cnps:
        other.burst(0, range(20), tos=3)
        other.cnp(4 * US)
    result = analyze(frames + other.frames)
    assert found(result) == [("np.sends_cnp", "np", "10.0.0.100")] * (not becn)
    if becn and not other_sends_cnps:
        assert "BECN" in result["undetermined"]["np.sends_cnp"]["reason"]


def test_a_share_that_is_held_under_cnps_is_no_floor(analyze):
    link, at = Link(), 0
    for psn in range(4000):
        link.write(at, psn, ack_req=psn % 16 == 0)
        if psn % 16 == 0:
            link.ack(at + (3 + psn // 500) * US, psn)
        at += WIRE_BITS / (100 if psn < 1000 else 12.5)
    for cnp_at in range(80 * US, round(at), 10 * US):
        link.cnp(cnp_at)
    result = analyze(link.frames, snap=128)
    assert found(result) == [] and "rp.min_rate" in result["undetermined"]


def test_cnps_that_come_with_naks(analyze):
    link = Link(losses(4))
    for n in range(4):
        link.cnp(n * 200 * MS + 11 * US)
    result = analyze(link.frames)
    assert result["measured"]["np.cnp_on_nak"]["value"] is True and blamed(result) == []


SCOPES = {"qp": lambda sender, qp: (sender, qp), "source_ip": lambda sender, qp: sender,
          "source_qpn": lambda sender, qp: qp, "port": lambda sender, qp: 0}


@pytest.mark.parametrize("scope, senders", [(scope, 2) for scope in SCOPES] + [("port", 1)])
def test_the_limiter(analyze, scope, senders):
    frames, last = [], {}
    links = [(SCOPES[scope](sender, qp), Link(frames, sender, 100, qp, (sender + qp * 9) << 16))
             for sender in range(senders) for qp in range(3)]
    for n in range(3000):
        limiter, link = links[n % len(links)]
        link.burst(n * 201, [n // len(links)], acked=n < 6, size=16, tos=3)
        if n * 201 >= last.get(limiter, -MS) + 20 * US:
            last[limiter] = n * 201
            link.cnp(n * 201 + 2 * US)
    result = analyze(frames)
    assert_figure(result, "np.cnp_interval", 20 * US, 0.05)
    assert result["measured"].get("np.limiter_scope", {}).get("value") == (
        scope if senders > 1 else None)


def test_a_cap_on_all_cnps_is_not_their_interval(analyze):
    frames, due = [], 0
    links = [Link(frames, sender, first_psn=sender << 16) for sender in range(3)]
    for n in range(3000):
        links[n % 3].burst(n * 337, [n // 3], acked=n < 3, size=16, tos=3)
        if n * 337 >= due:
            due += 10 * US
            links[n % 3].cnp(n * 337 + 2 * US)
    assert "cap on all CNPs" in analyze(frames)["undetermined"]["np.cnp_interval"]["reason"]


def recovery(cut, period, reset_bits=float("inf")):
    """One CNP at 200 us; then each period, and each so many bits, halves the way back."""
    link, bits = Link(), [0]

    def rate_at(at):
        if at < 203 * US:
            return 10e9
        bits[0] += WIRE_BITS
        return 10e9 * (1 - (1 - cut) / 2**((at - 203 * US) // period + bits[0] // reset_bits))

    link.cnp(200 * US)
    link.stream(2 * MS, rate_at)
    return link.frames


@pytest.mark.parametrize("cut, period, reset_bits", [
    (0.5, 300 * US, 1e12), (0.8, 150 * US, 1e12), (0.5, 300 * US, 2.2e6), (0.5, 500 * US, 2e6)])
def test_a_cut_and_its_recovery(analyze, cut, period, reset_bits):
    result = analyze(recovery(cut, period, reset_bits), snap=128)
    assert_figure(result, "rp.first_cut", cut, 0.01)
    assert_figure(result, "rp.increase_period", period, 0.03)
    assert found(result) == []


@pytest.mark.parametrize("cut", [0.5, 0.7, 0.9])
def test_steps_by_bytes_are_not_the_timer(analyze, cut):
    assert "rp.increase_period" in analyze(recovery(cut, 1e12, 2e6), snap=128)["undetermined"]


@pytest.mark.parametrize("rate_at, gap, tos, deaf", [
    (lambda at: 10e9, 50 * US, 2, True),
    (lambda at: 10e9 / 2**min(at // (100 * US), 5), 50 * US, 2, False),
    (lambda at: 10e9, 400 * US, 2, False),  # room to recover
    (lambda at: 10e9, 50 * US, 3, False),  # a queue before the capture point is still draining
    (lambda at: 1e8, 50 * US, 2, False),  # at its floor
])
def test_cnps_that_change_nothing(analyze, rate_at, gap, tos, deaf):
    link = Link()
    link.stream(3 * MS, rate_at, tos=tos)
    for at in range(100 * US, 3 * MS, gap):
        link.cnp(at)
    assert found(analyze(link.frames, snap=128)) == [("rp.heeds_cnp", "rp", "10.0.0.1")] * deaf


@pytest.mark.parametrize("application, deaf", [(b"dumpcap ", True), (b"Anytest ", False)])
def test_the_tester_is_not_blamed_for_holding_its_rate(tmp_path, application, deaf):
    link = Link()
    link.stream(11 * MS, lambda at: 3e9, tos=3)
    for at in range(100 * US, 11 * MS, 50 * US):
        link.cnp(at)
    data = pcaps.pcapng(sorted(link.frames))
    section = data[:4] + b"\x28\0\0\0" + data[8:24] + b"\4\0\x08\0" + application + b"\x28\0\0\0"
    (tmp_path / "c.pcapng").write_bytes(section + data[28:])
    anytest("analyze", tmp_path / "c.pcapng", status=int(deaf))


def paused(gap, resume_after=None):
    link = Link()
    link.burst(0, range(3))
    for at in range(100 * US, 20 * MS, gap):
        link.add(at, pcaps.pause({3: 0xffff}))
        if resume_after:
            link.add(at + resume_after, pcaps.pause({3: 0}))
    link.burst(100 * MS, [3])
    return link.frames


def test_pause_time(analyze):
    frames = paused(200 * US, 150 * US)
    result = analyze(frames, "--link-rate", "100Gbps")
    (entry,) = result["pauses"]
    assert (entry["priority"], entry["pauses"], entry["paused_ns"]["value"]) == (3, 100, 15 * MS)
    guess = analyze(frames)
    assert guess["pauses"][0]["paused_ns"] == {"value": None, "low": 4194240, "high": 15 * MS}
    assert found(result) == found(guess) == [] and warned(guess, "--link-rate")


@pytest.mark.parametrize("gap, flags, storm", [(160 * US, [], True), (MS, [], True),
                                               (MS, ["--link-rate=100Gbps"], False)])
def test_a_pause_storm(analyze, gap, flags, storm):
    assert found(analyze(paused(gap), *flags)) == [
        ("path.pause_storm", "path", "02:00:00:00:00:01")] * storm


def test_the_table_is_bounded(analyze):
    frames = [Frame(n, pcaps.roce("10.0.0.1", "10.0.0.2", 0x04, n + 2, 0)) for n in range(2000)]
    result = analyze(frames + [Frame(ns % 10**9, data) for ns, data in losses(1)])
    assert (len(result["connections"]), result["connection_totals"]["connections"]) == (256, 2001)
    assert row(result, "lost") == (1,)


def test_a_drafted_scenario_runs(analyze, tmp_path):
    frames = []
    for sender in range(1, 11):
        for qp in range(2):
            Link(frames, sender, 100 + sender % 2, qp, qp << 20).burst(
                0, range(5), size=2048, tos=10 << 2 | 2)
    analyze(frames, "--write-scenario")
    text = (tmp_path / "scenario.cfg").read_text()
    assert "12 NICs, so it is cut to the 9" in text and "mtu = 2048" in text
    ran = run(tmp_path / "run", tmp_path / "scenario.cfg")
    steps, qps = ran.records("model-verbs"), text.count("dscp = 10")
    assert qps == 14 and list(steps[steps["opcode"] == POSTED]["aux"]) == [2048] * 5 * qps
    for words in (["c.pcap", "--write-scenario", "scenario.cfg"], ["--write-scenario", "c.pcap"]):
        assert "exists" in anytest("analyze", *words, cwd=tmp_path, status=2).stderr
    assert (tmp_path / "scenario.cfg").read_text() == text
    assert anytest("analyze", "--write-scenario", "-", "c.pcap", cwd=tmp_path).stdout == text


def test_no_requests_give_no_scenario(tmp_path):
    link = Link()
    link.cnp(0)
    (tmp_path / "c.pcap").write_bytes(capture(link.frames))
    done = anytest("analyze", "c.pcap", "--write-scenario", cwd=tmp_path, status=2)
    assert "no request" in done.stderr and not (tmp_path / "scenario.cfg").exists()


def test_healthy_real_captures_give_no_finding_even_mirrored(analyze, captures):
    paths = [path for path in captures.glob("*.pcap") if path.name != "lab-bad-icrc.pcap"]
    assert paths
    for path in paths:
        frames = pcaps.read_pcap(path)
        assert found(analyze(frames)) == [], path.name
        assert found(analyze(frames + [Frame(ns + US, data) for ns, data in frames])) == []

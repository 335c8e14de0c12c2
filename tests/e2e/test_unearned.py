"""No clean verdict for input that was judged in part, or for harm that nothing explains."""
import gzip
import json
import struct

import h5py
import pytest

import pcaps
from harness import anytest, run
from pcaps import Frame, pcap
from traffic import MS, NAK, US, Link, capture


@pytest.fixture
def verdict(tmp_path):
    def of(data, status, *flags):
        (tmp_path / "c.pcap").write_bytes(data)
        done = anytest("analyze", tmp_path / "c.pcap", *flags, status=status)
        return " ".join(done.stdout.split("\n\n")[0].split())
    return of


def healthy(packets=400):
    link = Link()
    link.burst(0, range(packets))
    return sorted(link.frames)


def test_flows_beyond_the_limit(verdict):
    head = pcaps.roce("10.0.0.1", "10.0.0.2", 0x04, 0, 0)
    frames = [Frame(n * US, head[:46] + struct.pack(">I", n + 2) + head[50:]) for n in range(70000)]
    verdict(pcap(frames[:65536]), 0)
    assert "4464 of its 70000 frames lie beyond the limit on flows" in verdict(pcap(frames), 3)


def test_a_file_that_is_damaged_part_way(verdict):
    frames = healthy()
    whole, at = pcap(frames), len(pcap(frames[:700]))
    verdict(whole, 0)
    verdict(whole[:-20], 0)
    assert "unreadable after frame 700" in verdict(whole[:at] + b"\xff" * 16 + whole[at + 16:], 3)
    assert "after frame 700" in verdict(
        whole[:at + 8] + struct.pack("<II", 200_000, 200_000) + whole[at + 16:], 3)
    assert "1024 of its 1724 frames are empty" in verdict(whole[:at] + bytes(16384), 3)
    packed = gzip.compress(pcap(healthy(2000)), compresslevel=0)
    assert "only in part" in verdict(packed[:-8] + bytes(4) + packed[-4:], 3)


def test_a_link_type_that_cannot_be_read(verdict):
    second = pcaps.pcapng(healthy(), links=(105,))
    assert "800 frames of link type 105" in verdict(pcaps.pcapng(healthy()) + second, 3)


def test_frames_that_cannot_be_read(verdict):
    frames = healthy()
    malformed = Frame(frames[-1].time_ns, frames[0].data[:-9])
    assert "1 of its 801 frames are malformed" in verdict(pcap(frames + [malformed]), 3)
    short = pcap(frames[-1:], snap=48)[24:]
    assert "1 of its 801 frames are cut too short" in verdict(pcap(frames) + short, 3)


def test_more_pausers_than_are_told_apart(verdict):
    resume, end = pcaps.pause({3: 0}), healthy()[-1].time_ns
    frames = [Frame(end, resume[:10] + struct.pack(">H", n) + resume[12:]) for n in range(257)]
    verdict(pcap(healthy() + frames[:256]), 0)
    assert "limit on their senders" in verdict(pcap(healthy() + frames), 3)


def test_a_finding_stands_in_a_part_of_a_capture(verdict):
    link = Link(healthy())
    link.write(MS, 400)
    link.ack(MS + 5 * US, 400, NAK + 2)
    assert "refuses a request" in verdict(capture(link.frames) + b"\xff" * 64, 1)


def lossy(link, losses, clean):
    """Each loss costs six resends, and follows so many packets that pass."""
    for n in range(losses):
        at, base = n * (clean + 30) * US, n * (clean + 6)
        link.burst(at, range(base, base + clean), size=16)
        at, again = at + clean * US, range(base + clean, base + clean + 6)
        link.burst(at, again, acked=False, size=16)
        link.ack(at + 7 * US, again[0], NAK)
        link.burst(at + 10 * US, again, size=16)
    return link.frames


@pytest.mark.parametrize("qps, losses, clean, harm", [
    (1, 3, 100, "a cost of 5.4% of the goodput"), (4, 1, 100, "a cost of 5.4% of the goodput"),
    (1, 1, 100, None), (1, 3, 1000, None)])
def test_lost_goodput(verdict, qps, losses, clean, harm):
    frames = [frame for qp in range(qps)
              for frame in lossy(Link(qp=qp, first_psn=qp << 20), losses, clean)]
    assert (harm or "No finding") in verdict(capture(frames), 1 if harm else 0)


@pytest.mark.parametrize("wait, length, harm", [(67 * MS, 20_000 * MS, "waited 67 ms"),
                                                (MS, 2 * MS, "waited 1 ms"), (MS, 900 * MS, None)])
def test_an_outage(verdict, wait, length, harm):
    link = Link()
    link.burst(0, [0])
    link.burst(10 * US, [1], acked=False)
    link.burst(10 * US + wait, [1])
    link.burst(length, [2])
    assert (harm or "No finding") in verdict(capture(link.frames), 3 if harm else 0)


@pytest.mark.parametrize("held, spell, length, harm", [
    (60 * US, MS, MS, "priority 3 for about 600 us"), (US, MS, MS, None),
    (60 * US, 20 * MS, 2000 * MS, "priority 3 for about 12 ms"), (60 * US, MS, 2000 * MS, None)])
def test_sustained_pauses(verdict, held, spell, length, harm):
    link = Link(healthy())
    for at in range(0, spell, 100 * US):
        link.add(at, pcaps.pause({3: 0xffff}))
        link.add(at + held, pcaps.pause({3: 0}))
    link.burst(length, [400])
    for flags in ([], ["--link-rate=400Gbps"]):
        assert (harm or "No finding") in verdict(capture(link.frames), 3 if harm else 0, *flags)


def test_some_trials_are_not_the_run(tmp_path):
    anytest("sweep", "np/one-mark", "--vary", "seed=1,2", "-o", tmp_path / "r", status=0)
    anytest("analyze", tmp_path / "r", "--trials", "0..1", status=0)
    result = json.loads(anytest("analyze", tmp_path / "r", "--trials=1", "--json", status=3).stdout)
    assert "--trials left out 1 of the run's 2 trials" in result["verdict"]


def test_a_range_of_all_trials_is_judged_as_the_run(tmp_path):
    (tmp_path / "s.cfg").write_text(
        'role = "cp"; duration = "3ms"; flows = ({ rate = "50%"; open_loop = false; });')
    done = run(tmp_path / "r", tmp_path / "s.cfg", {"model.switch.loss": 0.01}, status=1)
    again = anytest("analyze", done.folder, "--trials", "0..9", "--json", status=1)
    assert json.loads(again.stdout) == done.result


def test_records_that_a_full_ring_lost(tmp_path):
    done = run(tmp_path / "r", "np/cnp-line-rate", {"duration": "100us", "measures": "[]"})
    (trial,) = done.trials()
    trial["hosts"][0]["stages"][1]["counters"]["record_drops"] = 7
    del trial["hosts"][0]["mbufs"]  # to make room in a string of fixed length
    with h5py.File(done.folder / "trace.h5", "r+") as file:
        file["trials"][0] = json.dumps(trial, separators=(",", ":"))
    assert "lacks 7 records" in anytest("analyze", done.folder, status=3).stdout


def test_a_qp_with_more_packets_than_are_fitted(tmp_path):
    done = run(tmp_path / "r", "rp/cut", {"mtu": 256, "duration": "150ms", "elastic": "false"},
               status=3)
    assert "of trial 0 were judged; a shorter trial fits whole" in done.result["verdict"]


def scenario(tmp_path, role, rest, flows=""):
    """`rest` is on line 3."""
    path = tmp_path / "s.cfg"
    path.write_text(f'role = "{role}"; duration = "1ms";\nflows = ( {{ {flows} }}\n{rest}\n')
    return path


@pytest.mark.parametrize("role, flows, rest, words", [
    ("np", "", ', { start = "1ms"; } );', "this group starts at 1ms, but the trial ends at 1ms"),
    ("np", "", '); phases = ({ at = "2ms"; rate = 0; });', "this phase starts at 2ms"),
    ("np", "", '); rules = ({ action = "drop"; from = "5ms"; });', "this rule starts at 5ms"),
    ("rp", "", '); rules = ({ action = "cnp"; period = "9us"; from = "1ms"; });', "rule starts"),
    ("rp", "", '); rules = ({ action = "cnp"; at = ["5us", "3ms"]; });', "sends a CNP at 3ms"),
    ("rp", "", '); rules = ({ action = "cnp"; at = ["5us"]; from = "6us"; });', "no time of at"),
    ("np", "", '); rules = ({ action = "drop"; psn = 20000; });', "no QP gets to packet 20000"),
    ("np", "messages = 2;", '); rules = ({ action = "drop"; psn = 128; });', "packet 128"),
    ("np", 'start = "9us";', '); rules = ({ action = "drop"; until = "9us"; });', "ends before"),
    ("np", "", '); sequence = ({ gap = "600us"; }, { gap = "600us"; });', "at 1200us"),
    ("np", "", '); sequence = ({ count = 20000; }, { ecn = "ce"; });', "this step starts"),
])
def test_what_the_trial_cannot_reach_is_refused(tmp_path, role, flows, rest, words):
    path = scenario(tmp_path, role, rest, flows)
    done = anytest("run", path, "--dry-run", status=2)
    assert f"{path}:3: " in done.stderr and words in done.stderr


def test_every_command_refuses_a_duration_that_cuts_a_scenario_short(tmp_path):
    for words in (["run", "rp/cut", "--set", "duration=1ms"],
                  ["sweep", "rp/cut", "--vary", "duration=10ms,1ms"],
                  ["suite", "rp", "--testbed", "model", "--set", "duration=1ms"]):
        assert "the trial ends at 1ms" in anytest(*words, "--dry-run", status=2).stderr


@pytest.mark.parametrize("record", ["packets", "summary"])
@pytest.mark.parametrize("role, flows, reached, missed", [
    ("np", 'rate = "1%";', "psn = 50;", "psn = 500;"),
    ("rp", 'rate = "1%"; message = "1KiB";', "psn = 50;", "psn = 500;"),
    ("np", "", "psn = 5; round = 1;", "psn = 5; round = 2;"),
    ("np", 'rate = "1%"; qps = 400; ack_every = 1;', "flow = 3;", "flow = 399;"),
    ("np", 'rate = "1%";', "every = 50; probability = 0;", "every = 500;"),
])
def test_a_rule_that_no_packet_reached(tmp_path, record, role, flows, reached, missed):
    rules = '); rules = ({ action = "delay"; delay = "1ns"; psn = 0; }, { action = "mark"; %s });'
    run(tmp_path / "a", scenario(tmp_path, role, rules % reached, flows), {"record": record})
    done = run(tmp_path / "b", scenario(tmp_path, role, rules % missed, flows), {"record": record},
               status=3)
    assert "rule 2 of " in done.result["verdict"] and "never acted" in done.result["verdict"]


@pytest.mark.parametrize("messages, status", [(3, 0), (2, 3)])
def test_a_step_that_sent_nothing(tmp_path, messages, status):
    path = scenario(tmp_path, "np", '); sequence = ({ count = 2; }, { gap = "9us"; });',
                    f"message = 64; messages = {messages};")
    verdict = run(tmp_path / "r", path, status=status).result["verdict"]
    assert ("only 1 of the 2 steps" in verdict) == bool(status)

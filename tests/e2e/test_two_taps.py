"""Captures from both ends of a path, in two files or merged, set against what really happened."""
import heapq
import itertools
import json
import random
import subprocess
from collections import Counter
from functools import lru_cache

import pytest

from harness import ACK, BIN, CNP, TIMEOUT, anytest, run_into
from pcaps import EPOCH_NS, Frame, aeth, pcap, reth, roce

A, B = "10.0.0.9", "10.0.0.2"
GAP_NS, DELAY_NS, TURN_NS = 2000, 6000, 900
FIRST_PSN = 2**24 - 300
LOSSES = {"before": (200,), "between": (450, 700, 1205), "after": (950, 1400)}


@lru_cache
def story(packets=1600, queue_ns=0, lossy=True):
    """Go-back-N from A to B, through a queue that swells and drains and marks when it is long.
    Returns the frames at A's tap and at B's, by one clock."""
    taps, events, order = ([], []), [], itertools.count()
    fates = {n: where for where, numbers in LOSSES.items() for n in numbers if lossy}
    sending, expected, naked, free_ns = 0, 0, False, 0

    def request(n, tos=2):
        return roce(A, B, 6 if n % 8 == 0 else 8 if n % 8 == 7 else 7, 21, FIRST_PSN + n,
                    (reth(2048) if n % 8 == 0 else b"") + bytes(256), tos=tos, ack_req=n % 8 == 7)

    def later(time_ns, *event):
        heapq.heappush(events, (time_ns, next(order), *event))

    def reply(time_ns, frame, go_to=None):
        taps[1].append(Frame(time_ns + TURN_NS, frame))
        taps[0].append(Frame(time_ns + TURN_NS + DELAY_NS, frame))
        if go_to is not None:
            later(time_ns + TURN_NS + DELAY_NS, "go", go_to)

    later(0, "send", 0)
    while events:
        now, _, what, n = heapq.heappop(events)
        if what == "go":
            sending = n
        elif what == "send" and sending < packets:
            fate = fates.pop(sending, None)
            wait_ns = round(queue_ns * max(0, 1 - abs(now / (packets * GAP_NS) - 0.5) * 3))
            free_ns = max(now + DELAY_NS + wait_ns, free_ns + 100)
            marked = wait_ns > queue_ns / 2 and sending % 5 == 0
            if fate != "before":
                taps[0].append(Frame(now, request(sending)))
            if fate in (None, "after"):
                taps[1].append(Frame(free_ns, request(sending, 2 + marked)))
            if not fate:
                later(free_ns, "marked" if marked else "arrive", sending)
            sending += 1
            later(now + GAP_NS + sending % 7, "send", 0)
        elif what != "send":
            if what == "marked":
                reply(now + 50, roce(B, A, CNP, 11, 0, bytes(16)))
            if n == expected:
                expected, naked = n + 1, False
                if n % 8 == 7:
                    reply(now, roce(B, A, ACK, 11, FIRST_PSN + n, aeth()))
            elif not naked:
                naked = True
                reply(now, roce(B, A, ACK, 11, FIRST_PSN + expected, aeth(0x60)), expected)
    return tuple(sorted(Frame(EPOCH_NS + ns, data) for ns, data in tap) for tap in taps)


def clocked(frames, offset_ns, ppm=0):
    return [Frame(ns + offset_ns + round((ns - EPOCH_NS) * ppm / 1e6), data) for ns, data in frames]


def routed(frames, source):
    """As after a router: the frames of that address have lost a hop."""
    address = bytes(map(int, source.split(".")))
    return [Frame(ns, data[:22] + b"\x3f" + data[23:] if data[26:30] == address else data)
            for ns, data in frames]


FORMS = {
    "two files": lambda a, b: [a, b],
    "merged": lambda a, b: [sorted(a + b)],
    "appended": lambda a, b: [b + a],
    "merged across a router": lambda a, b: [sorted(routed(a, B) + routed(b, A))],
    "two files with copies": lambda a, b: [sorted(a + clocked(a, 300)), sorted(b + b)],
    "two rotated sets": lambda a, b: [b[900:], a[:500], b[:900], a[500:]],
}


@pytest.fixture
def analyze(tmp_path):
    def run(*files, nano=True, status=(0, 1, 3), **options):
        paths = [tmp_path / f"tap{n}.pcap" for n in range(len(files))]
        for path, frames in zip(paths, files):
            path.write_bytes(pcap(frames, nano=nano, **options))
        done = subprocess.run([BIN / "anytest-analyze", *paths, "--json"], capture_output=True,
                              text=True, timeout=TIMEOUT)
        assert done.returncode in status, done.stderr
        return json.loads(done.stdout) if done.stdout else done.stderr
    return run


def essentials(result):
    totals = result["connection_totals"]
    return ({name: totals[name] for name in ("connections", "frames", "lost", "resends", "naks",
                                             "timeouts", "cnps", "duplicates", "reordered")},
            sorted(finding["key"] for finding in result["findings"]))


def marks(frames):
    return sum(data[15] & 3 == 3 for _, data in frames)


@pytest.mark.parametrize("offset_ns", [0, 40_000, -900_000, 5_000_000, -37 * 10**9, -EPOCH_NS])
@pytest.mark.parametrize("form", FORMS)
def test_two_taps_count_as_the_senders_and_place_each_loss(analyze, form, offset_ns):
    a, b = story(queue_ns=30_000)
    result = analyze(*FORMS[form](a, clocked(b, offset_ns)))
    assert essentials(result)[0] == essentials(analyze(a))[0]
    assert result["packets"]["ce"] == marks(b) > 0
    assert all(finding["role"] not in ("np", "rp") for finding in result["findings"])
    (pair,) = result["taps"]
    out, back = pair["ways"]
    assert pair["hosts"] == [A, B] and pair["drift_ppm"] is None
    assert pair["clock_offset_ns"]["value"] == pytest.approx(offset_ns, abs=20, rel=1e-8)
    assert {where: out[f"lost_{where}"] for where in LOSSES} == {
        where: len(numbers) for where, numbers in LOSSES.items()}
    assert (out["marked_between"], back["lost_between"]) == (marks(b), 0)
    assert out["delay_between_ns"]["least"] == back["delay_between_ns"]["most"] == DELAY_NS
    assert out["delay_between_ns"]["most"] == pytest.approx(DELAY_NS + 30_000, rel=0.01)
    assert out["round_trip_after_ns"]["mean"] == TURN_NS


def test_a_queue_longer_than_the_offset_turns_the_order_of_the_sights(analyze):
    a, b = story(queue_ns=400_000, lossy=False)
    result = analyze(sorted(a + clocked(b, -150_000)))
    assert essentials(result)[0] == essentials(analyze(a))[0]
    assert "give their two files" in result["undetermined"]["np.sends_cnp"]["reason"]
    (pair,) = result["taps"]
    assert pair["clock_offset_ns"]["value"] == pytest.approx(-150_000, abs=DELAY_NS)
    assert pair["ways"][0]["delay_between_ns"]["most"] == pytest.approx(406e3, rel=0.02)


@pytest.mark.parametrize("form", ["two files", "merged"])
@pytest.mark.parametrize("ppm", [-80, 300])
def test_drift_is_not_taken_for_delay(analyze, form, ppm):
    a, b = story(queue_ns=30_000)
    (pair,) = analyze(*FORMS[form](a, clocked(b, 2_000_000, ppm)))["taps"]
    assert pair["drift_ppm"] == pytest.approx(ppm, rel=0.02)
    assert pair["ways"][1]["delay_between_ns"] == pytest.approx(
        dict.fromkeys(("least", "mean", "most"), DELAY_NS), abs=20)


@pytest.mark.parametrize("form", ["two files", "merged"])
@pytest.mark.parametrize("late", [0, 1])
@pytest.mark.parametrize("offset_ns", [-700_000, 700_000])
def test_taps_that_begin_and_end_apart_lose_no_frame(analyze, form, late, offset_ns):
    whole = story(lossy=False)
    taps = [tap[400:] if side == late else tap[:-300] for side, tap in enumerate(whole)]
    result = analyze(*FORMS[form](taps[0], clocked(taps[1], offset_ns)))
    assert essentials(result) == essentials(analyze(whole[0])) and result["status"] == 0
    assert result["about"]["duration_ns"] == pytest.approx(whole[0][-1][0] - EPOCH_NS, abs=20)
    assert [way["lost_between"] for way in result["taps"][0]["ways"]] == [0, 0]


@pytest.mark.parametrize("form", ["two files", "merged"])
def test_what_one_capture_missed_is_not_lost(analyze, form):
    a, b = story(queue_ns=30_000, lossy=False)
    dice = random.Random(1)
    gone = dice.sample([data for _, data in a[20:-20] if data[42] != CNP], 60)
    taps = [[frame for frame in tap if frame.data[42:54] not in [data[42:54] for data in missed]]
            for tap, missed in ((a, gone[:30]), (b, gone[30:]))]
    result = analyze(*FORMS[form](taps[0], clocked(taps[1], 3_000_000)), nano=False)
    assert essentials(result)[0] == essentials(analyze(a))[0]
    sums = sum((Counter({name: n for name, n in way.items() if name[:4] in ("miss", "lost")})
                for way in result["taps"][0]["ways"]), Counter())
    assert sum(sums.values()) == sums["missed_by_first"] + sums["missed_by_second"] == 60


@pytest.mark.parametrize("offset_ns", [-40_000, 0, 3_000_000])
def test_merged_taps_that_begin_while_a_queue_holds_frames(analyze, offset_ns):
    taps = [[frame for frame in tap if frame.time_ns > EPOCH_NS + 1_600_000]
            for tap in story(queue_ns=300_000, lossy=False)]
    totals = analyze(sorted(taps[0] + clocked(taps[1], offset_ns)))["connection_totals"]
    assert [totals[name] for name in ("lost", "resends", "timeouts", "reordered")] == [0] * 4


@pytest.mark.parametrize("form", ["two files", "merged"])
def test_cnps_that_the_path_drops_blame_neither_nic(analyze, form):
    a, b = story(queue_ns=30_000, lossy=False)
    result = analyze(*FORMS[form]([frame for frame in a if frame.data[42] != CNP], b))
    assert form == "merged" or result["taps"][0]["ways"][1]["lost_between"] == marks(b)
    assert all(finding["role"] not in ("np", "rp") for finding in result["findings"])
    assert result["status"] != 0


def test_a_short_merged_capture(analyze):
    a, b = story(packets=24, lossy=False)
    assert essentials(analyze(sorted(a + clocked(b, 10**7)))) == essentials(analyze(a))


def test_one_tap_is_not_taken_for_two(analyze):
    a, b = story(queue_ns=30_000)
    resend = next(n for n in range(1, len(a)) if a[n].data[46:54] in [f.data[46:54] for f in a[:n]])
    for files in [a], [b], [a[resend:], a[:resend]]:
        result = analyze(*files)
        assert "taps" not in result and result["about"]["copied_frames"] == 0


def test_three_taps_are_refused(analyze):
    a, b = story(lossy=False)
    assert "more than two taps" in analyze(a, clocked(b, 10**6), clocked(b, 10**7), status=(2,))


def test_a_second_tap_that_shows_late_is_found_also_in_a_pipe():
    """More frames than are held back or sorted in memory come before the second tap's first."""
    data, ack = roce(A, B, 0x04, 21, 0, bytes(4)), roce(B, A, ACK, 11, 0, aeth())

    def tap(start_ns, trip_ns):
        return [Frame(start_ns + n * 10_000 + after_ns,
                      frame[:51] + n.to_bytes(3, "big") + frame[54:])
                for n in range(35_000) for after_ns, frame in ((0, data), (trip_ns, ack))]

    merged = tap(EPOCH_NS, 9001) + tap(EPOCH_NS + 10**9 + 4000, 1001)
    result = json.loads(subprocess.run(
        [BIN / "anytest-analyze", "-", "--json"], input=pcap(merged, nano=True, snap=58),
        stdout=subprocess.PIPE, timeout=TIMEOUT).stdout)
    assert (result["packets"]["roce"], result["packets"]["retransmitted"]) == (70_000, 0)
    assert result["taps"][0]["clock_offset_ns"]["value"] == 10**9


def test_a_switch_runs_own_frames_count_once(tmp_path):
    """Its queue holds frames for longer than any mirror would."""
    sets = {"tester.pcap_snap": 128, "link.rate": "2Gbps", "model.cp.rate": "100Mbps"}
    done = run_into(tmp_path / "run", "run", "cp/marking-curve", "--pcap", sets=sets, status=0)
    ran = done.result["packets"]
    result = json.loads(anytest("analyze", done.folder / "frames.pcapng", "--json").stdout)
    assert {name: result["packets"][name] for name in ("roce", "ce", "retransmitted")} == {
        "roce": ran["roce"], "ce": ran["ce"], "retransmitted": 0}
    assert result["taps"][0]["ways"][0]["delay_between_ns"]["most"] > 3e6
    assert result["findings"] == []


def strides(frames, count):
    """The story again and again, as a capture that misses half a million packets each time."""
    def moved(data, psns):
        psn = (int.from_bytes(data[51:54], "big") + psns) % 2**24
        return data[:51] + psn.to_bytes(3, "big") + data[54:]

    return [Frame(ns + n * 10**6, moved(data, n << 19))
            for n in range(count) for ns, data in frames]


def assert_each_stride_counts(analyze, count, form, offset_ns):
    a, b = (strides(tap, count) for tap in story(packets=216))
    result = analyze(*FORMS[form](a, clocked(b, offset_ns)), snap=58)
    assert essentials(result)[0] == essentials(analyze(a, snap=58))[0]
    out = result["taps"][0]["ways"][0]
    assert (out["lost_before"], out["lost_between"]) == (count, 0)


@pytest.mark.parametrize("form", ["two files", "merged", "two rotated sets"])
def test_psns_that_come_round_again(analyze, form):
    assert_each_stride_counts(analyze, 70, form, 40_000)


@pytest.mark.parametrize("offset_ns", [37 * 10**9, -37 * 10**9])
@pytest.mark.parametrize("count", [4, 24, 70])
def test_a_long_capture_by_clocks_that_are_far_apart(analyze, count, offset_ns):
    assert_each_stride_counts(analyze, count, "two files", offset_ns)

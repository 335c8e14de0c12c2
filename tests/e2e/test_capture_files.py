"""Capture files as people have them: compressed, rotated, in ERF, or with several link types."""
import bz2
import gzip
import lzma
import random
import struct
import subprocess
from functools import partial

import pytest

import pcaps
from harness import ACK, BIN, TIMEOUT
from passive import analyze_files
from pcaps import Frame, aeth, erf, pcap, pcapng, reth, roce, timed

A, B = "10.0.0.1", "10.0.0.2"
DICE = random.Random(1)
FRAMES = timed([frame for psn in range(600) for frame in (
    roce(A, B, 0x0a, 21, psn, reth(512) + DICE.randbytes(512), ack_req=True),
    roce(B, A, ACK, 11, psn, aeth()))], 3001)
PLAIN = pcap(FRAMES, nano=True)


def tool(*command):
    return lambda data: subprocess.run(command, input=data, stdout=subprocess.PIPE,
                                       check=True).stdout


PACKERS = {"gzip": gzip.compress, "xz": partial(lzma.compress, preset=0), "bzip2": bz2.compress,
           "zstd": tool("zstd", "-c"), "lz4": tool("lz4", "-B4", "-c")}
FORMS = {
    "native ERF": b"".join(erf(frame, extensions=n % 3) for n, frame in enumerate(FRAMES)),
    "ERF in a microsecond pcap": pcap([Frame(frame.time_ns, erf(frame)) for frame in FRAMES],
                                      pcaps.ERF),
    "mixed link types": pcapng(FRAMES, links=(pcaps.ETHERNET, pcaps.COOKED_V1, pcaps.RAW_IP,
                                              pcaps.COOKED_V2, pcaps.ERF)),
    "pcap files joined by cat": pcap(FRAMES[:99], nano=True) + pcap(FRAMES[99:], order=">",
                                                                    nano=True),
    "pcapng files joined by cat": pcapng(FRAMES[:99]) + pcapng(FRAMES[99:], order=">"),
}


@pytest.fixture
def analyze(tmp_path):
    return partial(analyze_files, tmp_path)


def judged(done):
    assert done.result, done.text
    return {name: done.result[name] for name in ("status", "packets", "connections", "warnings")}


@pytest.mark.parametrize("packer", PACKERS)
def test_compressed_files_read_as_plain_ones(analyze, packer):
    pack, plain = PACKERS[packer], judged(analyze(PLAIN))
    assert plain["packets"]["roce"] == len(FRAMES) and plain["status"] == 0
    assert judged(analyze(pack(PLAIN))) == plain
    assert judged(analyze(pack(PLAIN[:5001]) + pack(PLAIN[5001:]), piped=True)) == plain


@pytest.mark.parametrize("packer", ["gzip", "xz", "zstd", "lz4"])
def test_compressed_data_that_is_cut_or_damaged_is_named(analyze, packer):
    packed = bytearray(PACKERS[packer](PLAIN))
    done = analyze(packed[:-9000])
    assert "cut off" in done.text and done.result["packets"]["roce"] > len(FRAMES) / 2
    packed[len(packed) // 2] ^= 1
    done = analyze(packed)
    assert done.returncode in (2, 3) and "is damaged" in done.text


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_read_as_a_plain_file(analyze, form):
    assert judged(analyze(FORMS[form])) == judged(analyze(PLAIN))


def test_timestamps_of_any_resolution(analyze):
    frames = [Frame(ns - pcaps.EPOCH_NS, data) for ns, data in FRAMES]
    for digits, resolution_ns in (12, 1), (6, 1000):
        about = analyze(pcapng(frames, digits=digits)).result["about"]
        assert about["resolution_ns"] == resolution_ns
        assert about["duration_ns"] == pytest.approx(frames[-1].time_ns, abs=resolution_ns)


@pytest.mark.parametrize("piped", [False, True])
def test_a_rotated_set_in_any_order_and_form(analyze, piped):
    parts = [FRAMES[start:start + 100] for start in range(0, len(FRAMES), 100)]
    files = [[lambda part: pcap(part, nano=True), lambda part: gzip.compress(pcapng(part))][n % 2](
        part) for n, part in enumerate(parts)]
    random.Random(2).shuffle(files)
    assert judged(analyze(*files, piped=piped)) == judged(analyze(PLAIN))


def test_the_two_fibres_of_one_tap_are_one_capture(analyze):
    done = analyze(pcap(FRAMES[1::2], nano=True), pcap(FRAMES[::2], nano=True))
    assert judged(done) == judged(analyze(PLAIN))


def test_a_bad_file_of_a_set_is_named(analyze):
    first, second = pcap(FRAMES[:600]), pcap(FRAMES[600:])
    done = analyze(first, second, b"")
    assert done.returncode == 0 and "ring.pcap2 holds no frames" in done.text
    done = analyze(first + b"\xff" * 64, second)
    assert done.returncode == 3 and "ring.pcap0 is unreadable after frame 600" in done.text
    assert done.result["packets"]["roce"] == len(FRAMES)
    done = analyze(first, b"Captured on gpu017, Tuesday night\n")
    assert done.returncode == 2 and "ring.pcap1: not a readable" in done.text


def test_a_file_missing_from_a_set_is_no_fault_of_the_fabric(analyze):
    frames = [Frame(ns + n * 10**5, data) for n, (ns, data) in enumerate(FRAMES)]
    done = analyze(pcap(frames[:100]), pcap(frames[1100:]))
    assert done.result["findings"] == [] and done.result["connection_totals"]["lost"] == 0
    assert done.result["connection_totals"]["missed_by_capture"] == 500


def test_a_file_given_twice_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(PLAIN)
    done = subprocess.run([BIN / "anytest-analyze", "a", "./a"], cwd=tmp_path, capture_output=True,
                          text=True, timeout=TIMEOUT)
    assert done.returncode == 2 and "given twice" in done.stderr


def test_native_infiniband_is_named(analyze):
    records = [Frame(frame.time_ns, erf(frame, 21)) for frame in FRAMES]
    for data in (pcap(FRAMES, pcaps.INFINIBAND), pcap(records, pcaps.ERF),
                 b"".join(data for _, data in records), pcapng(FRAMES, links=[pcaps.INFINIBAND])):
        done = analyze(data)
        assert done.returncode == 2 and "native InfiniBand" in done.text
    done = analyze(pcapng(FRAMES[:3], links=(pcaps.ETHERNET, pcaps.ETHERNET, pcaps.INFINIBAND)))
    assert done.returncode == 3 and "native InfiniBand" in done.result["verdict"]


@pytest.mark.parametrize("wrap, marks", [
    (lambda frame: pcaps.vxlan(frame, tos=3), 1),
    (lambda frame: pcaps.vxlan(frame, ("2001:db8::1", "2001:db8::2"), 3), 1),
    (lambda frame: pcaps.erspan_ii(pcaps.vxlan(frame, tos=3)), 1),
    (lambda frame: pcaps.gre("2000 6558 0000002a", frame, tos=3), 1),
    (lambda frame: pcaps.vxlan(frame, tos=2), 0),
    (lambda frame: pcaps.gre("0000 88be", frame, tos=3), 0),
])
def test_a_mark_on_a_tunnel_counts_unless_that_is_a_mirrors(analyze, wrap, marks):
    result = analyze(pcap(timed([wrap(FRAMES[0].data)]))).result
    assert (result["packets"]["ce"], result["packets"]["icrc_bad"]) == (marks, 0)


@pytest.mark.parametrize("option, status", [(1, 1), (4, 3)], ids=["comment", "application"])
def test_only_its_writer_makes_a_file_the_testers_own(analyze, option, status):
    frames = []
    for psn in range(40):
        write = roce(A, B, 0x0a, 21, psn, reth(0), ack_req=True)
        frames += [write, roce(B, A, ACK, 11, psn, aeth(0x60)), write] if psn % 8 == 4 else [write]
        frames.append(roce(B, A, ACK, 11, psn, aeth()))
    data, size = pcapng(timed(frames, 5001), links=[pcaps.ETHERNET]), struct.pack("<I", 48)
    options = struct.pack("<HH12sI", option, 12, b"Anytest case", 0)
    done = analyze(data[:4] + size + data[8:24] + options + size + data[28:])
    assert done.returncode == status, done.text

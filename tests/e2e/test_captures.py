"""anytest-analyze on captures: real ones, each form that they come in, and bad ones."""
import gzip
import json
import struct
from functools import partial

import pytest

import pcaps
from harness import ACK, CNP
from passive import analyze_files
from pcaps import Frame, aeth, gre, pcap, pcapng, reth, roce, tagged, timed

V6 = ("2001:db8::a", "2001:db8::b")
NO_PACKETS = {"roce": 0, "icrc_bad": 0, "ce": 0, "cnp": 0, "nak": 0, "rnr_nak": 0,
              "retransmitted": 0, "by_opcode": {}}


def each(rewrite, **options):
    return lambda frames: pcap([Frame(ns, rewrite(data)) for ns, data in frames], **options)


FORMS = {
    "pcap": pcap,
    "big-endian": lambda frames: pcap(frames, order=">"),
    "nanoseconds": lambda frames: pcap(frames, nano=True),
    "pcapng": pcapng,
    "pcapng-big-endian": lambda frames: pcapng(frames, order=">"),
    "gzip": lambda frames: gzip.compress(pcap(frames)),
    "pcapng-gzip": lambda frames: gzip.compress(pcapng(frames)),
    "snap-128": lambda frames: pcap(frames, snap=128),
    "snap-128-original-length-lost": each(lambda frame: frame[:128], snap=128),
    "fcs": each(lambda frame: frame.ljust(60, b"\0") + b"\xde\xad\xbe\xef"),
    "cooked-v1": each(pcaps.cooked_v1, link=pcaps.COOKED_V1),
    "cooked-v2": each(pcaps.cooked_v2, link=pcaps.COOKED_V2),
    "vlan": each(lambda frame: tagged(frame, 0x8100)),
    "qinq": each(lambda frame: tagged(frame, 0x88a8, 0x8100)),
    "erspan-i": each(lambda frame: gre("0000 88be", frame)),
    "erspan-ii": each(pcaps.erspan_ii),
    "erspan-iii": each(lambda frame: gre("1000 22eb 00000001 20010001 00000000 00000006", frame)),
    "erspan-iii-platform-header": each(
        lambda frame: gre("0000 22eb 20010001 00000000 00000007 0c00000000000000", frame, V6)),
    "gre-with-key": each(lambda frame: gre("2000 6558 0000002a", frame)),
    "vxlan": each(pcaps.vxlan),
    "vxlan-in-erspan-cooked": each(
        lambda frame: pcaps.cooked_v2(pcaps.erspan_ii(tagged(pcaps.vxlan(frame, V6), 0x8100))),
        link=pcaps.COOKED_V2),
}


def conversation(a, b):
    """A loss and its repair, a mark and its CNP, an RNR wait, a bad ICRC, and other traffic."""
    def write(psn, **fields):
        return roce(a, b, 0x0a, 21, psn, reth(256) + bytes(256), **fields)

    def answer(psn, syndrome=0x1f):
        return roce(b, a, ACK, 11, psn, aeth(syndrome))

    good = roce(a, b, 0x24, 22, 1)
    return [write(0xffffff), write(0), write(1, tos=3), roce(b, a, CNP, 11, 0, bytes(16)),
            answer(0, 0x60), write(0), write(1), answer(1), roce(a, b, 0x04, 21, 2),
            answer(2, 0x21), good[:-1] + bytes([good[-1] ^ 1]),
            pcaps.ip_frame(a, b, 17, pcaps.udp(4791, 53, bytes(40)))]


SAMPLE = timed(conversation("10.0.0.1", "10.0.0.2") + conversation("2001:db8::1", "2001:db8::2"))
SAMPLE_PACKETS = {"roce": 22, "icrc_bad": 2, "ce": 2, "cnp": 2, "nak": 2, "rnr_nak": 2,
                  "retransmitted": 4,
                  "by_opcode": {"0x04": 2, "0x0a": 10, "0x11": 6, "0x24": 2, "0x81": 2}}


@pytest.fixture
def analyze(tmp_path):
    return partial(analyze_files, tmp_path)


def counts(done):
    return {name: done.result["packets"][name] for name in NO_PACKETS}


def expected_of(captures):
    expected = json.loads((captures / "expected.json").read_text())
    assert set(expected) == {path.name for path in captures.glob("*.pcap")}
    return expected.items()


def test_real_captures_give_the_known_counts(analyze, captures):
    for name, expected in expected_of(captures):
        done = analyze((captures / name).read_bytes())
        assert counts(done) == expected, name
        if not expected["roce"]:
            assert done.returncode == 3 and "4791" in done.text, name
        elif not expected["nak"]:
            assert done.returncode == 0 and done.result["findings"] == [], name


@pytest.mark.parametrize("form", FORMS)
def test_real_captures_give_them_in_every_form(analyze, captures, form):
    for name, expected in expected_of(captures):
        frames = pcaps.read_pcap(captures / name)
        if form.startswith("snap"):
            bad = [data for _, data in frames if expected["icrc_bad"] and len(data) <= 128
                   and data[36:38] == b"\x12\xb7" and pcaps.icrc(data[14:-4]) != data[-4:]]
            expected = {**expected, "icrc_bad": len(bad)}
        assert counts(analyze(FORMS[form](frames))) == expected, name


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_counts(analyze, form):
    assert counts(analyze(FORMS[form](SAMPLE))) == SAMPLE_PACKETS


@pytest.mark.parametrize("form", ["pcap", "pcapng", "gzip"])
def test_standard_input(analyze, form):
    assert counts(analyze(FORMS[form](SAMPLE), piped=True)) == SAMPLE_PACKETS


def test_a_snap_length_inside_the_headers(analyze):
    ipv4 = SAMPLE[:12]
    done = analyze(pcap(ipv4, snap=64))
    assert counts(done) == counts(analyze(pcap(ipv4))) and "sizes are unknown" in done.text
    done = analyze(pcap(ipv4, snap=48))
    assert (done.returncode, counts(done)) == (3, NO_PACKETS) and "snap length" in done.text


@pytest.mark.parametrize("form", ["pcap", "pcapng"])
@pytest.mark.parametrize("missing", [1, 60, 110])
def test_a_cut_off_file_is_read_up_to_there(analyze, form, missing):
    done = analyze(FORMS[form](SAMPLE)[:-missing])
    assert counts(done) == SAMPLE_PACKETS and "cut off after frame 23" in done.text


def test_a_cut_off_gzip_stream_is_read_up_to_there(analyze):
    done = analyze(gzip.compress(pcap(SAMPLE), compresslevel=0)[:-30])
    assert counts(done) == SAMPLE_PACKETS and "cut off after frame 23" in done.text


def test_a_damaged_file_is_read_up_to_there(analyze):
    done = analyze(pcap(SAMPLE) + b"\xff" * 64)
    assert counts(done) == SAMPLE_PACKETS and "unreadable after frame 24" in done.text


def test_malformed_frames_are_counted_and_left_out(analyze):
    good = SAMPLE[0].data
    bad = [good[:-9], good[:38] + struct.pack(">H", 9000) + good[40:],
           roce("10.0.0.1", "10.0.0.2", ACK, 11, 0)]
    done = analyze(pcap(timed(bad, 0) + SAMPLE))
    assert counts(done) == SAMPLE_PACKETS and "Malformed RoCE frames: 3" in done.text


@pytest.mark.parametrize("frames, cause", [([], "no frames"), (SAMPLE[-1:], "UDP port 4791")])
def test_no_roce_is_no_verdict(analyze, frames, cause):
    done = analyze(pcap(frames))
    assert (done.returncode, counts(done)) == (3, NO_PACKETS) and cause in done.text


BAD_FILES = {
    "empty": b"",
    "not a readable pcap": b"time,psn\n" * 20,
    "truncated": pcap(SAMPLE)[:10],
    "link type 105": pcap(SAMPLE, link=105),
    "gzip data is damaged": gzip.compress(b"")[:10] + b"\xff" * 40,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_by_its_cause(analyze, cause):
    done = analyze(BAD_FILES[cause])
    assert done.returncode == 2 and cause in done.stderr.decode().split("ring.pcap0: ", 1)[1]

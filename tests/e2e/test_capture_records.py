"""The records that a capture becomes: their flows, directions and times."""
import json
import struct
import subprocess
from collections import namedtuple
from types import SimpleNamespace

import pcaps
from harness import ACK, CNP, ICRC_BAD, ICRC_GOOD, PAUSE, REVERSE, TIMEOUT, TOOLS
from pcaps import EPOCH_NS, Frame, aeth, reth, roce, timed

A, B, C = "10.0.0.1", "10.0.0.2", "10.0.0.3"
SEND, WRITE, READ, READ_ONLY, UD = 0x04, 0x0a, 0x0c, 0x10, 0x64
Record = namedtuple("Record", "time_ns aux flow psn wire_bytes kind opcode syndrome tos flags")


def read_file(data):
    output = json.loads(subprocess.run([TOOLS / "analyzer_records", "-"], input=data, check=True,
                                       stdout=subprocess.PIPE, timeout=TIMEOUT).stdout)
    seen = SimpleNamespace(records=[Record(*row) for row in output["records"]], **output["source"])
    seen.ends = [tuple(flow[:4]) for flow in seen.flows]
    seen.routes = [(record.flow, bool(record.flags & REVERSE)) for record in seen.records]
    seen.times = [record.time_ns for record in seen.records]
    return seen


def read(frames):
    stamped = frames if isinstance(frames[0], Frame) else timed(frames)
    return read_file(pcaps.pcap(stamped, nano=True))


def send(qp, psn, src=A, dst=B, **fields):
    return roce(src, dst, SEND, qp, psn, **fields)


def ack(qp, psn, src=B, dst=A, **fields):
    return roce(src, dst, ACK, qp, psn, aeth(), **fields)


def cnp(qp, src=B, dst=A):
    return roce(src, dst, CNP, qp, 0, bytes(16), port=0)


def handshake(comm_id, active_qpn, passive_qpn):
    def mad(src, dst, attribute, body):
        header = struct.pack(">II4B12xH6x", 0x80010000, 1, 1, 7, 2, 3, attribute)
        return roce(src, dst, UD, 1, 0, header + body.ljust(232, b"\0"))

    return [mad(A, B, 0x10, struct.pack(">I28xI", comm_id, active_qpn << 8)),
            mad(B, A, 0x13, struct.pack(">II4xI", 99, comm_id, passive_qpn << 8))]


def test_psns_pair_connections_in_any_order():
    seen = read([send(21, 0xffffff), send(22, 5000), send(21, 0), send(21, 9, src=C),
                 ack(12, 5000, port=1), ack(11, 0, port=2), ack(11, 9, dst=C)])
    assert seen.flows == [[A, 11, B, 21, 0, 0], [A, 12, B, 22, 0, 0], [C, 11, B, 21, 1, 0]]
    assert seen.routes[4:] == [(1, True), (0, True), (2, True)]
    assert seen.warnings == []


def test_requests_from_both_ends_are_two_flows():
    seen = read([send(21, 7), send(11, 900, B, A), ack(21, 900, A, B), ack(11, 7)])
    assert seen.ends == [(A, 11, B, 21), (B, 21, A, 11)]
    assert seen.routes == [(0, False), (1, False), (1, True), (0, True)]


def test_equal_psns_are_told_apart_by_port_or_by_a_later_reply():
    by_port = read([send(21, 0, port=1), send(22, 0, port=2),
                    ack(12, 0, port=2), ack(11, 0, port=1)])
    later = read([send(21, 0), send(22, 0), ack(12, 0), ack(11, 0), send(22, 1), ack(12, 1)])
    for seen in by_port, later:
        assert seen.ends == [(A, 11, B, 21), (A, 12, B, 22)]
        assert seen.routes[2:4] == [(1, True), (0, True)]


def test_a_pairing_by_order_alone_is_owned_up_to():
    seen = read([send(21, 0), send(22, 0), ack(11, 0), ack(12, 0)])
    assert seen.ends == [(A, 11, B, 21), (A, 12, B, 22)]
    assert "paired by order alone" in seen.warnings[0]


def test_replies_before_the_pairing_join_their_flow():
    seen = read([ack(11, 40), send(22, 7000), send(21, 50), cnp(11), ack(11, 50)])
    assert seen.ends == [(A, 11, B, 21), (A, 0, B, 22)]
    assert seen.routes == [(0, True), (1, False), (0, False), (0, True), (0, True)]


def test_marks_pair_cnps_where_there_are_no_acks():
    seen = read([send(21, 1), send(22, 1, tos=3), cnp(12), send(21, 2, tos=3), cnp(11)])
    assert seen.ends == [(A, 11, B, 21), (A, 12, B, 22)]
    assert seen.warnings == []


def test_a_cnp_for_read_responses_comes_from_the_requester():
    seen = read([roce(A, B, READ, 21, 5, reth(4)),
                 roce(B, A, READ_ONLY, 11, 5, aeth() + bytes(4), tos=3), cnp(21, A, B)])
    assert seen.routes == [(0, False), (0, True), (0, False)]


def test_the_connection_manager_pairs_and_renews():
    seen = read([*handshake(1, 11, 21), *handshake(2, 12, 22), send(21, 0), send(22, 0), ack(12, 0),
                 *handshake(1, 11, 21), ack(11, 0), *handshake(3, 11, 21), send(21, 0)])
    assert seen.ends == [(A, 11, B, 21), (A, 12, B, 22), (A, 11, B, 21)]
    assert [flow for flow, _ in seen.routes if flow >= 0] == [0, 1, 1, 0, 2]
    assert seen.warnings == []


def test_a_qp_number_used_again_is_a_new_flow():
    seen = read(timed([send(21, 0x500000), ack(11, 0x500000), send(21, 3), ack(12, 3)], 10**9))
    assert seen.ends == [(A, 11, B, 21), (A, 12, B, 21)]


def test_one_direction_alone_is_named():
    seen = read([ack(11, 1), ack(11, 2)])
    assert (seen.ends, seen.routes) == ([(A, 11, B, 0)], [(0, True)] * 2)
    assert "one direction" in seen.warnings[0]


def test_many_connections_open_at_once():
    qps = range(2, 6002)
    seen = read([send(qp, qp * 2500) for qp in qps] + [ack(qp + 9000, qp * 2500) for qp in qps])
    assert seen.ends == [(A, qp + 9000, B, qp) for qp in qps]


def test_flows_beyond_the_limit_still_count():
    seen = read([send(qp, qp) for qp in range(2, 70002)])
    assert [record.psn for record in seen.records] == list(range(2, 70002))
    assert [flow for flow, _ in seen.routes] == list(range(65536)) + [-1] * 4464
    assert "limit of 65536 flows: 4464" in seen.warnings[0]


def test_a_frame_is_the_same_record_on_every_link():
    frame = roce(A, B, WRITE, 21, 5, reth(64) + bytes(64))
    expected = [Record(0, 64, 0, 5, len(frame) + 24, 2, WRITE, 0, 2, ICRC_GOOD)]
    for link, data in ((pcaps.ETHERNET, frame + bytes(4)), (pcaps.RAW_IP, frame[14:]),
                       (pcaps.COOKED_V1, pcaps.cooked_v1(frame)),
                       (pcaps.ETHERNET, pcaps.vxlan(frame)),
                       (pcaps.COOKED_V2, pcaps.cooked_v2(frame))):
        assert read_file(pcaps.pcap(timed([data]), link)).records == expected


def test_icrc_is_good_bad_or_not_captured():
    good = send(21, 1, options=bytes([1] * 40))
    seen = read([good, good[:-1] + bytes([good[-1] ^ 1]), pcaps.erspan_ii(good[:-1])])
    assert [record.flags for record in seen.records] == [ICRC_GOOD, ICRC_BAD, 0]
    assert seen.about["icrc_not_captured"] == 1


def test_a_pause_is_a_record_for_each_priority():
    pfc = pcaps.MACS + struct.pack(">11H", 0x8808, 0x0101, 0x28, 1, 1, 1, 500, 1, 0, 1, 1)
    records = read([pfc]).records
    assert [(r.kind, r.opcode, r.aux) for r in records] == [(PAUSE, 3, 500), (PAUSE, 5, 0)]


def test_acks_that_resends_draw_again_are_no_copies():
    frames = [frame for top in range(10, 400, 10) for frame in (
        *(send(21, psn) for psn in range(top - 9, top + 1)), ack(11, top), cnp(11),
        send(21, top - 3), ack(11, top), cnp(11))]
    assert read(frames).about["copied_frames"] == 0


def test_times_never_fall():
    seen = read([Frame(EPOCH_NS + ns, data) for ns, data in (
        (0, send(21, 1)), (50, send(21, 2)), (30, ack(11, 1)), (40, send(21, 3)),
        (-10**10, send(21, 4)), (-10**10 + 7, send(21, 5)))])
    assert [record.psn for record in seen.records] == [1, 1, 2, 3, 4, 5]
    assert seen.times == [0, 30, 50, 50, 50, 57]
    assert "up to 10 ns" in seen.warnings[0] and "clock went back" in seen.warnings[1]


def test_resolution_is_what_the_times_show():
    frames = [send(21, psn) for psn in range(40)]
    for gap_ns, resolution_ns in (1001, 1), (3000, 1000), (10**6, 10**6):
        assert read(timed(frames, gap_ns)).about["resolution_ns"] == resolution_ns
    ticks = [Frame(EPOCH_NS + 1 + n // 10 * 4_000_003, data) for n, data in enumerate(frames)]
    assert read(ticks).about["resolution_ns"] == 4_000_003


def test_real_connections_are_all_paired(captures):
    paths = [*captures.glob("lab-*.pcap"), *captures.glob("rxe-*.pcap")]
    assert paths
    for path in paths:
        seen = read_file(path.read_bytes())
        assert seen.warnings == [], path.name
        assert path.name == "rxe-uc.pcap" or all(flow[1] and flow[3] for flow in seen.ends)

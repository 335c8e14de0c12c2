"""The frames that we build, as scapy and tshark read them."""
import subprocess

import pytest
from scapy.contrib.mac_control import MACControlClassBasedFlowControl
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS, ICMPv6NDOptDstLLAddr
from scapy.layers.inet6 import ICMPv6NDOptSrcLLAddr, IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

import pcaps
from harness import CNP, TIMEOUT, TOOLS

OURS, THEIRS, ALL = "02:00:00:00:00:01", "02:00:00:00:00:02", "ff:ff:ff:ff:ff:ff"
V4, V6 = ("10.0.0.1", "10.0.0.2"), ("2001:db8::1", "2001:db8::2")
PATHS = [(*ends, tci) for ends in (V4, V6) for tci in (0, 3 << 13 | 100)]
OPCODES = [*range(0x15), 0x16, 0x17, *range(0x20, 0x2c), 0x64, 0x65, CNP]
NO_PAYLOAD = {0x0c, 0x11, 0x12, 0x13, 0x14}

# tshark's field: the opcodes that have it, and the value that roce_frames gives it.
WITH_RETH = {0x06, 0x0a, 0x0b, 0x0c, 0x26, 0x2a, 0x2b}
WITH_AETH = {0x0d, 0x0f, 0x10, 0x11, 0x12}
ATOMIC = {0x13, 0x14}
EXTENSIONS = {
    "reth.va": (WITH_RETH | ATOMIC, 0x0102030405060708),
    "reth.r_key": (WITH_RETH | ATOMIC, 0x11223344),
    "reth.dmalen": (WITH_RETH, 70000),
    "aeth.syndrome": (WITH_AETH, 0x61),
    "aeth.msn": (WITH_AETH, 0x654321),
    "atomiceth.swapdt": (ATOMIC, 0),
    "atomiceth.cmpdt": (ATOMIC, 0),
    "atomicacketh.origremdt": ({0x12}, 0),
    "deth.q_key": ({0x64, 0x65}, 0),
    "deth.srcqp": ({0x64, 0x65}, 0xabcdef),
    "immdt": ({0x03, 0x05, 0x09, 0x0b, 0x23, 0x25, 0x29, 0x2b, 0x65}, 0),
    "ieth": ({0x16, 0x17}, 0),
}


def built(*args):
    output = subprocess.check_output([TOOLS / "roce_frames", *map(str, args)], text=True)
    return [bytes.fromhex(line) for line in output.split()]


def tshark(frames, fields):
    output = subprocess.run(
        ["tshark", "-n", "-r", "-", "-o", "ip.check_checksum:TRUE", "-T", "fields", "-E",
         "occurrence=l", *(f"-e{field}" for field in fields)],
        input=pcaps.pcap(pcaps.timed(frames)), capture_output=True, check=True, timeout=TIMEOUT)
    rows = [dict(zip(fields, line.split("\t"))) for line in output.stdout.decode().splitlines()]
    assert len(rows) == len(frames)
    return rows


def payload_bytes(opcode):
    return 16 if opcode == CNP else 0 if opcode in NO_PAYLOAD else 64 + opcode


@pytest.mark.parametrize("src, dst, tci", PATHS)
def test_scapy_builds_the_same_frames(src, dst, tci):
    frames = built("roce", src, dst, tci)
    assert len(frames) == len(OPCODES)
    for opcode, frame in zip(OPCODES, frames):
        theirs = Ether(src=OURS, dst=THEIRS)
        if tci:
            theirs /= Dot1Q(prio=3, vlan=100)
        ip_at = len(theirs)
        if ":" in src:
            theirs /= IPv6(src=src, dst=dst, tc=106, fl=0xabcde, hlim=63)
        else:
            theirs /= IP(src=src, dst=dst, tos=106, id=0, flags="DF", ttl=63)
        theirs /= UDP(sport=0xc123, dport=4791, chksum=0)
        rest = frame[len(theirs) + 12:-4]
        # Not every scapy computes the ICRC over IPv6.
        icrc = int.from_bytes(pcaps.icrc(frame[ip_at:-4]), "big") if ":" in src else None
        size = payload_bytes(opcode)
        theirs /= BTH(opcode=opcode, migreq=opcode != CNP, becn=opcode == CNP, padcount=-size % 4,
                      dqpn=0x123456, ackreq=bool(opcode & 2), psn=0xffff00 + opcode, icrc=icrc)
        assert bytes(theirs / rest) == frame, hex(opcode)
        assert rest.endswith((b"\0" if opcode == CNP else b"\x5a") * size + bytes(-size % 4))


def test_tshark_reads_every_field():
    frames = [frame for path in PATHS for frame in built("roce", *path)]
    names = ["bth.opcode", "bth.destqp", "bth.psn", "bth.padcnt", *EXTENSIONS]
    rows = tshark(frames, ["_ws.malformed", "ip.checksum.status", "data.len",
                           *(f"infiniband.{name}" for name in names)])
    for opcode, row in zip(OPCODES * len(PATHS), rows):
        size = payload_bytes(opcode)
        expected = {"bth.opcode": opcode, "bth.destqp": 0x123456, "bth.psn": 0xffff00 + opcode,
                    "bth.padcnt": -size % 4}
        expected.update({name: value for name, (opcodes, value) in EXTENSIONS.items()
                         if opcode in opcodes})
        seen = {name: int(row[f"infiniband.{name}"], 16 if name in ("immdt", "ieth") else 0)
                for name in names if row[f"infiniband.{name}"]}
        assert seen == expected, hex(opcode)
        assert row["_ws.malformed"] == "" and row["ip.checksum.status"] in ("", "1")
        if opcode != CNP:
            assert int(row["data.len"] or 0) == size + -size % 4, hex(opcode)


def link(src, dst, vlan):
    return Ether(src=src, dst=dst) / Dot1Q(prio=3, vlan=vlan) if vlan else Ether(src=src, dst=dst)


def arp_request(vlan=0, op=1):
    return link(THEIRS, ALL, vlan) / ARP(op=op, hwsrc=THEIRS, psrc=V4[1], pdst=V4[0])


def solicitation(vlan=0, hlim=255, option_len=1, **fields):
    return (link(THEIRS, "33:33:ff:00:00:01", vlan)
            / IPv6(src=V6[1], dst="ff02::1:ff00:1", hlim=hlim)
            / ICMPv6ND_NS(tgt=V6[0], **fields)
            / ICMPv6NDOptSrcLLAddr(len=option_len, lladdr=THEIRS))


def advertisement(dst, solicited):
    return (IPv6(src=V6[0], dst=dst, hlim=255) / ICMPv6ND_NA(R=0, S=solicited, O=1, tgt=V6[0])
            / ICMPv6NDOptDstLLAddr(lladdr=OURS))


def answer(query):
    return built("answer", bytes(query).hex())


def padded(packet):
    return [bytes(packet).ljust(60, b"\0")]


@pytest.mark.parametrize("vlan", [0, 100])
def test_neighbours_are_answered(vlan):
    reply = ARP(op=2, hwsrc=OURS, psrc=V4[0], hwdst=THEIRS, pdst=V4[1])
    assert answer(arp_request(vlan)) == padded(link(OURS, THEIRS, vlan) / reply)
    assert answer(solicitation(vlan)) == padded(link(OURS, THEIRS, vlan) / advertisement(V6[1], 1))


def test_bad_queries_get_no_answer():
    for query in (arp_request(op=2), bytes(arp_request())[:-1], solicitation(hlim=64),
                  solicitation(cksum=1), solicitation(option_len=0), bytes(solicitation())[:-1]):
        assert answer(query) == []


def test_announcements_go_to_all():
    gratuitous = ARP(hwsrc=OURS, psrc=V4[0], pdst=V4[0])
    assert built("announce", V4[0]) == padded(link(OURS, ALL, 0) / gratuitous)
    assert built("announce", V6[0]) == padded(
        link(OURS, "33:33:00:00:00:01", 0) / advertisement("ff02::1", 0))


def test_scapy_builds_the_same_pause():
    assert built("pause") == padded(
        Ether(src=OURS, dst="01:80:c2:00:00:01", type=0x8808) / MACControlClassBasedFlowControl(
            c3_enabled=1, c3_pause_time=0xffff, c7_enabled=1, c7_pause_time=300))


def test_tshark_reads_answers_and_pauses():
    arp, advert, pause = tshark(
        answer(arp_request()) + answer(solicitation()) + built("pause"),
        ["arp.src.hw_mac", "icmpv6.checksum.status", "icmpv6.opt.linkaddr", "macc.cbfc.enbv",
         "macc.cbfc.pause_time.c7"])
    assert arp["arp.src.hw_mac"] == advert["icmpv6.opt.linkaddr"] == OURS
    assert advert["icmpv6.checksum.status"] == "1"
    assert (int(pause["macc.cbfc.enbv"], 0), pause["macc.cbfc.pause_time.c7"]) == (0x88, "300")

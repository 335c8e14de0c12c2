"""Writes the inputs that the fuzzers start from into FOLDER/NAME_fuzz.corpus."""
import gzip
import lzma
import struct
import sys
from pathlib import Path

import pcaps
from harness import ROOT
from pcaps import aeth, gre, reth, roce, tagged

ETHERNET = b"\0"  # a frame's first byte is its link type
WRAPPERS = [bytes, pcaps.erspan_ii, pcaps.vxlan, lambda frame: tagged(frame, 0x88a8, 0x8100),
            lambda frame: gre("1000 22eb 00000001 20010001 00000000 00000006", frame)]


def management(attribute):
    return struct.pack(">II4B12xH", 0x80010000, 1, 1, 7, 2, 3, attribute).ljust(264, b"\0")


def frames():
    bodies = [(0x0a, 7, reth(16) + bytes(16)), (0x11, 7, aeth()), (0x81, 7, bytes(16)),
              (0x64, 1, management(0x10)), (0x64, 1, management(0x13))]
    plain = [roce(*ends, opcode, qp, 5, rest) for opcode, qp, rest in bodies
             for ends in (("10.0.0.1", "10.0.0.2"), ("2001:db8::1", "2001:db8::2"))]
    plain += [pcaps.pause({3: 100}),
              pcaps.MACS + bytes.fromhex("0806 0001 0800 0604 0001") + bytes(20)]
    return [ETHERNET + wrap(frame) for frame in plain for wrap in WRAPPERS]


def files():
    """Two taps of a short exchange with a loss, in each form of file."""
    a, b = "10.0.0.1", "10.0.0.2"
    exchange = [frame for psn in range(9) for frame in (
        roce(a, b, 0x04, 7, psn, ack_req=True), roce(b, a, 0x11, 8, psn, aeth()))]
    exchange += [roce(b, a, 0x11, 8, 9, aeth(0x60)), roce(a, b, 0x04, 7, 9, tos=3),
                 roce(b, a, 0x81, 8, 0, bytes(16)), pcaps.pause({3: 100})]
    first = pcaps.timed(exchange, 9000)
    both = sorted(first + [pcaps.Frame(ns + 10**6 - n % 2 * 4000, data)
                           for n, (ns, data) in enumerate(first)])
    plain = [pcaps.pcap(both), pcaps.pcap(first, order=">", nano=True), pcaps.pcapng(both),
             pcaps.pcapng(first, ">", (pcaps.COOKED_V2, pcaps.ERF, pcaps.INFINIBAND), 6),
             b"".join(pcaps.erf(frame, extensions=1) for frame in first)]
    return plain + [gzip.compress(plain[0]), lzma.compress(plain[2], preset=0)]


def configurations():
    files = [path.read_bytes() for path in sorted((ROOT / "conf").rglob("*.cfg"))]
    return files + [b"flows.a.qps=4", b'rules=({ action = "drop"; psn = 7; })']


def main():
    for name, seeds in (("analyzer_frame", frames()), ("analyzer_file", files()),
                        ("config", configurations())):
        folder = Path(sys.argv[1]) / f"{name}_fuzz.corpus"
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()

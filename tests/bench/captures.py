"""The analyzer on a million captured frames, beside tshark."""
import itertools
import os
import random
import struct
import subprocess
import tempfile
from contextlib import ExitStack
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Dict, Iterator

import pcaps
from harness import BIN, TOOLS
from row import Row, program_seconds

FRAMES = 1_000_000
SENDERS, QPS = 8, 8
MESSAGE_PACKETS = 16
MARKED_MESSAGE, LOSSY_MESSAGE = 7, 501  # every so many
LINK_GBPS = 100
FRAMING_BYTES = 24
RECEIVER = "10.0.1.1"
PSN_AT = 50  # with AckReq
FIELDS = ["frame.time_epoch", "ip.src", "ip.dsfield.ecn", "infiniband.bth.opcode",
          "infiniband.bth.destqp", "infiniband.bth.psn"]


class Connection:
    def __init__(self, number: int) -> None:
        sender, port = f"10.0.0.{1 + number % SENDERS}", 0xc000 + number
        self.psn = number << 17
        self.data = {(opcode, tos): pcaps.roce(sender, RECEIVER, opcode, 500 + number, 0, rest,
                                               port, tos)
                     for opcode, rest in ((6, pcaps.reth(MESSAGE_PACKETS * 1024) + bytes(1024)),
                                          (7, bytes(1024)), (8, bytes(1024))) for tos in (2, 3)}
        self.ack, self.nak, self.cnp = (
            pcaps.roce(RECEIVER, sender, opcode, 100 + number, 0, rest, port)
            for opcode, rest in ((0x11, pcaps.aeth()), (0x11, pcaps.aeth(0x60)), (0x81, bytes(16))))

    def message(self, marked: bool, lossy: bool) -> Iterator[bytes]:
        last = MESSAGE_PACKETS - 1
        packets = [numbered(self.data[6 if n == 0 else 8 if n == last else 7, 2 + marked],
                            (n == last) << 31 | self.psn + n) for n in range(MESSAGE_PACKETS)]
        yield from packets
        if marked:
            yield self.cnp
        if lossy:
            yield numbered(self.nak, self.psn + 5)
            yield from packets[5:]
        yield numbered(self.ack, self.psn + last)
        self.psn += MESSAGE_PACKETS


def numbered(template: bytes, word: int) -> bytes:
    frame = template[:PSN_AT] + struct.pack(">I", word) + template[PSN_AT + 4:-4]
    return frame + pcaps.icrc(frame[14:])


def sender(number: int) -> Iterator[bytes]:
    """Its QPs take turns, a message each."""
    connections = [Connection(number + SENDERS * qp) for qp in range(QPS)]
    for n in itertools.count(number):
        yield from connections[n % QPS].message(n % MARKED_MESSAGE == 0, n % LOSSY_MESSAGE == 0)


def incast() -> Iterator[bytes]:
    """WRITEs with ACKs, marks, CNPs and some loss, from senders whose frames mix at random."""
    senders = [sender(number) for number in range(SENDERS)]
    return map(next, random.Random(1).choices(senders, k=FRAMES))


def cache_from_disk(path: Path) -> None:
    """The kernel keeps small writes in single pages, and what it reads ahead in larger pieces."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        while file.read(1 << 17):
            pass


class Capture:
    """A file of FRAMES frames cut at `snap` bytes, written on first use."""

    def __init__(self, stack: ExitStack, snap: int, reread: bool = False) -> None:
        self.stack, self.snap, self.reread = stack, snap, reread

    @cached_property
    def path(self) -> Path:
        path = Path(self.stack.enter_context(tempfile.TemporaryDirectory())) / "incast.pcap"
        with path.open("wb") as file:
            file.write(pcaps.pcap([], nano=True, snap=self.snap))
            bits = 0
            for frame in incast():
                kept = frame[:self.snap]
                bits += 8 * (len(frame) + FRAMING_BYTES)
                file.write(struct.pack("<IIII", 1, bits // LINK_GBPS, len(kept), len(frame)) + kept)
        if self.reread:
            cache_from_disk(path)
        return path

    def ours(self) -> float:
        """Frames for each CPU second of the whole analysis."""
        return FRAMES / program_seconds([BIN / "anytest", "analyze", self.path, "--json"])

    def floor(self, work: str) -> float:
        """The same of a program that only reads its `frames`, or only makes their `records`."""
        return FRAMES / program_seconds([TOOLS / "analyzer_floor", work, self.path])

    def tshark(self) -> float:
        """The same of tshark."""
        fields = (word for field in FIELDS for word in ("-e", field))
        return FRAMES / program_seconds(["tshark", "-n", "-r", self.path, "-T", "fields", *fields])

    def peak_bytes(self, share: float) -> float:
        """The analyzer's peak memory once it has read this share of the file."""
        with subprocess.Popen([BIN / "anytest-analyze", "-", "--quiet"],
                              stdin=subprocess.PIPE) as process, self.path.open("rb") as file:
            assert process.stdin
            process.stdin.write(file.read(int(share * self.path.stat().st_size)))
            process.stdin.flush()
            status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


def rows(stack: ExitStack) -> Dict[str, Row]:
    cut, whole, reread = Capture(stack, 128), Capture(stack, 65535), Capture(stack, 128, True)
    tshark = lru_cache(maxsize=1)(cut.tshark)  # four rows share its one long run
    return {
        "pcap": Row(cut.ours, tshark, "tshark -T fields", goal=200, baseline_samples=1),
        "pcap_floor": Row(partial(cut.floor, "frames"), tshark, "tshark -T fields"),
        "pcap_records": Row(partial(cut.floor, "records"), tshark, "tshark -T fields"),
        "pcap_reread": Row(reread.ours, reread.tshark, "tshark -T fields", baseline_samples=1),
        "pcap_reread_floor": Row(partial(reread.floor, "frames"), tshark, "tshark -T fields"),
        "pcap_whole": Row(whole.ours, whole.tshark, "tshark -T fields", goal=50,
                          baseline_samples=1),
        "pcap_memory": Row(partial(cut.peak_bytes, 1), partial(cut.peak_bytes, 0.25),
                           "our peak bytes after a quarter of the file", samples=3, unit="MB"),
    }

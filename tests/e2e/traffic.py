"""Scripts what an onlooker would capture of RC connections."""
from pcaps import EPOCH_NS, Frame, aeth, pcap, reth, roce

ACK, CNP = 0x11, 0x81
NAK, RNR = 0x60, 0x20
US, MS = 1000, 1000_000
WIRE_BITS = (1024 + 16 + 58 + 24) * 8  # of a WRITE of 1024 bytes


class Link:
    """One connection's frames. Several may share a list."""

    def __init__(self, frames=None, sender=1, receiver=100, qp=0, first_psn=0xfffff0):
        self.frames = [] if frames is None else frames
        self.ends = f"10.0.0.{sender}", f"10.0.0.{receiver}"
        self.qp, self.first_psn, self.port = qp, first_psn, 0xc000 + sender * 64 + qp
        self.dest_qp = 500 + self.port % 4096

    def add(self, at, data):
        self.frames.append(Frame(EPOCH_NS + round(at), data))

    def request(self, at, psn, opcode, rest, tos=2, ack_req=True):
        self.add(at, roce(*self.ends, opcode, self.dest_qp, self.first_psn + psn, rest,
                          self.port, tos, ack_req=ack_req))

    def write(self, at, psn, size=1024, **fields):
        self.request(at, psn, 0x0a, reth(size) + bytes(size), **fields)

    def reply(self, at, psn, opcode, rest, tos=2):
        self.add(at, roce(*self.ends[::-1], opcode, 100 + self.qp, psn, rest, self.port, tos))

    def ack(self, at, psn, syndrome=0x1f, **fields):
        self.reply(at, self.first_psn + psn, ACK, aeth(syndrome), **fields)

    def cnp(self, at):
        self.reply(at, 0, CNP, bytes(16), tos=48 << 2)

    def burst(self, at, psns, acked=True, gap=US, **fields):
        """WRITEs, each acknowledged 5 us later if `acked`."""
        for n, psn in enumerate(psns):
            self.write(at + n * gap, psn, **fields)
            if acked:
                self.ack(at + n * gap + 5 * US + 1, psn)

    def stream(self, until, rate_at, **fields):
        """WRITEs at `rate_at(ns)` bit/s, every sixteenth acknowledged."""
        at = psn = 0
        while at < until:
            self.write(at, psn, ack_req=psn % 16 == 0, **fields)
            if psn % 16 == 0:
                self.ack(at + 3 * US, psn)
            at, psn = at + WIRE_BITS * 1e9 / rate_at(at), psn + 1


def capture(frames, nano=True, **options):
    return pcap(sorted(frames, key=lambda frame: frame.time_ns), nano=nano, **options)

"""A tap's frames as numpy arrays: what they truly show, and how captures spoil them."""
import struct
from dataclasses import dataclass

import numpy as np

from pcaps import EPOCH_NS, pcap

SNAP = 128
ACK, CNP, NAK = 0x11, 0x81, 0x60
CLASS = 3  # of the data's DSCP


@dataclass(frozen=True)
class Tap:
    time_ns: np.ndarray
    lengths: np.ndarray  # on the wire
    heads: np.ndarray  # SNAP bytes of each

    @staticmethod
    def read(path):
        """Of a little-endian pcap with nanoseconds."""
        data, at, starts = path.read_bytes() + bytes(SNAP), 24, []
        length = struct.Struct("<8xI").unpack_from
        end = len(data) - SNAP
        while at < end:
            starts.append(at)
            at += 16 + length(data, at)[0]
        rows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data, np.uint8),
                                                        16 + SNAP)[starts]
        seconds, ns, _, lengths = rows[:, :16].copy().view("<u4").astype(np.int64).T
        tap = Tap(seconds * 10**9 + ns, lengths, rows[:, 16:])
        return tap[np.argsort(tap.time_ns, kind="stable")]

    def write(self, path, snap=SNAP, tick_ns=1):
        kept = np.minimum(self.lengths, snap)
        seconds, ns = np.divmod(self.time_ns + EPOCH_NS, 10**9)
        heads = np.stack([seconds, ns // tick_ns, kept, self.lengths], 1).astype("<u4")
        rows = np.hstack([heads.view(np.uint8), self.heads])
        path.write_bytes(pcap([], nano=tick_ns == 1, snap=snap)
                         + rows[np.arange(16 + SNAP) < 16 + kept[:, None]].tobytes())

    def __getitem__(self, which):
        return Tap(self.time_ns[which], self.lengths[which], self.heads[which])

    def __len__(self):
        return len(self.time_ns)

    def field(self, start, size):
        return self.heads[:, start:start + size].astype(np.int64) @ 256 ** np.arange(size)[::-1]

    def retimed(self, time_ns):
        return Tap(time_ns.astype(np.int64), self.lengths, self.heads)

    def merged(self, other):
        both = Tap(*(np.concatenate([a, b]) for a, b in zip(vars(self).values(),
                                                            vars(other).values())))
        return both[np.argsort(both.time_ns, kind="stable")]

    def missing(self, dice, share, burst):
        """As a capture that falls behind: it misses `burst` frames at a time."""
        return self[np.repeat(dice.random(len(self) // burst + 1) >= share, burst)[:len(self)]]


@dataclass(frozen=True)
class Truth:
    """What an undisturbed tap shows, for IPv4 frames with no VLAN tag."""
    packets: int
    repeated: int  # data packets that do not raise their QP's PSN
    naks: int
    cnps: int  # of the QP that got most
    paused_by_nic: float  # share of the time
    paused_by_switch: float
    sent_in_pause: int  # packets that left the NIC long after a pause had come
    unpaused_share: float  # of the link's rate, in the time that it was free to send
    evenness: float  # the packets of the QP that sent least, over those of the one that sent most

    @staticmethod
    def of(tap, link_bps, at_sender):
        kind, opcode = tap.field(12, 2), tap.heads[:, 42]
        is_data = (kind == 0x0800) & (opcode != ACK) & (opcode != CNP)
        data, replies = tap[is_data], tap[(kind == 0x0800) & ~is_data]
        span_ns = max(np.ptp(data.time_ns), 1) if len(data) else 1
        own_mac = data.field(6 if at_sender else 0, 6)[:1]
        pauses = tap[kind == 0x8808]
        pauses = pauses[pauses.heads[:, 17] >> CLASS & 1 == 1]
        own = np.isin(pauses.field(6, 6), own_mac)
        by_nic, by_switch = (spells(pauses[which], link_bps, tap.time_ns[-1])
                             for which in (own, ~own))
        held_ns = np.sum(by_switch[1] - by_switch[0])
        cnps = replies[replies.heads[:, 42] == CNP]
        shares = np.unique(data.field(26, 4) << 24 | data.field(47, 3), return_counts=True)[1]
        # A NIC may finish what it has begun, and act a few microseconds late.
        late = (np.searchsorted(by_switch[0] + 10_000, data.time_ns)
                - np.searchsorted(np.maximum(by_switch[1], by_switch[0] + 10_000), data.time_ns))
        return Truth(
            len(data), repeats(data),
            int(np.sum((replies.heads[:, 42] == ACK) & (replies.heads[:, 54] == NAK))),
            int(np.unique(cnps.field(30, 4) << 24 | cnps.field(47, 3),
                          return_counts=True)[1].max(initial=0)),
            float(np.sum(by_nic[1] - by_nic[0]) / span_ns), float(held_ns / span_ns),
            int(np.sum(late > 0)) if at_sender else 0,
            float(np.sum(data.lengths + 24) * 8e9 / link_bps / max(span_ns - held_ns, 1)),
            float(shares.min() / shares.max()) if len(data) else 1)


def spells(pauses, link_bps, end_ns):
    """When each unbroken pause began and ended."""
    begins = pauses.time_ns
    ends = np.minimum(begins + pauses.field(18 + 2 * CLASS, 2) * 512e9 / link_bps,
                      np.append(begins[1:], end_ns))
    begins, ends = begins[ends > begins], ends[ends > begins]
    breaks = begins[1:] > ends[:-1]
    return begins[np.append(True, breaks)[:len(ends)]], ends[np.append(breaks, True)[:len(ends)]]


def repeats(data):
    qps, psns, count = data.field(26, 4) << 24 | data.field(47, 3), data.field(51, 3), 0
    for qp in np.unique(qps):
        own = psns[qps == qp]
        own = (own - own[0] + 2**23) % 2**24
        count += int(np.sum(own[1:] <= np.maximum.accumulate(own)[:-1]))
    return count

"""Simulates senders, one switch and a receiver, and gives what a tap at either end captures.

It shares no code with the model. Its DCQCN cuts on a grid and has no byte counter.
"""
import heapq
import itertools
import random
import struct
from dataclasses import dataclass
from functools import lru_cache

import pcaps
from traffic import ACK, CNP, MS, NAK, US

SWITCH_MAC, RECEIVER = bytes.fromhex("0200000000fe"), 100
READ = 0x0c


def mac(host):
    return bytes([2, 0, 0, 0, 0, host])


@lru_cache(maxsize=None)
def template(src, dst, opcode, rest, tos):
    return mac(dst) + mac(src) + pcaps.roce(f"10.0.0.{src}", f"10.0.0.{dst}", opcode, 500 + src, 0,
                                            rest, 0xc000 + min(src, dst), tos)[12:]


def frame(src, dst, opcode, psn, rest, tos=26 << 2 | 2, ask=False):
    """Only a frame that a snap length of 128 leaves whole has its right ICRC."""
    data = template(src, dst, opcode, rest, tos)
    data = data[:50] + struct.pack(">I", ask << 31 | psn % 2**24) + data[54:]
    return data[:-4] + pcaps.icrc(data[14:-4]) if len(data) <= 128 else data


@dataclass
class Incast:
    senders: int = 1
    gbps: float = 25
    mtu: int = 4096
    message: int = 16  # packets
    length: int = MS
    delay: int = 1500  # of each link
    buffer: float = float("inf")  # these four in packets
    kmin: float = float("inf")
    xoff: float = float("inf")  # from each sender
    headroom: float = float("inf")
    loss: float = 0
    spray: int = 0  # the most by which a packet is delayed
    drain: float = 1  # the share of the time for which the receiver does not pause
    selective: bool = False
    heeds_pause: bool = True
    controller: str = "dcqcn"  # or "none", or "share": it drops to its share, and stays there
    increase: int = 300 * US
    decrease: int = 4 * US
    floor: float = 1
    seed: int = 1
    reads: bool = False  # the receiver READs the data

    def run(self):
        """Returns {"sender": frames, "receiver": frames}. `lost` then counts the drops."""
        self.random, self.events, self.order = random.Random(self.seed), [], itertools.count()
        self.taps, self.now, self.lost, self.free = {"sender": [], "receiver": []}, 0, 0, 0
        self.bits = (self.mtu + 82) * 8
        self.queued = 0
        for number in range(1, self.senders + 1):
            self.after(number * 37, (ReadFlow if self.reads else Flow)(self, number).send)
        if self.drain < 1:
            self.after(20 * US, self.receiver_pauses)
        while self.events and self.events[0][0] < self.length:
            self.now, _, action, args = heapq.heappop(self.events)
            action(*args)
        return self.taps

    def after(self, delay, action, *args):
        heapq.heappush(self.events, (self.now + delay, next(self.order), action, args))

    def tap(self, end, data):
        self.taps[end].append(pcaps.Frame(pcaps.EPOCH_NS + round(self.now), data))

    def pause(self, end, source, quanta):
        data = pcaps.pause({3: quanta})
        self.tap(end, data[:6] + source + data[12:])

    def receiver_pauses(self):
        held = 40 * US * (1 - self.drain)
        self.pause("receiver", mac(RECEIVER), 0xffff)
        self.after(held, self.pause, "receiver", mac(RECEIVER), 0)
        self.free = max(self.free, self.now) + held
        self.after(40 * US, self.receiver_pauses)


class Flow:
    def __init__(self, fabric, number):
        self.fabric, self.number, self.first = fabric, number, number << 20
        self.rate = self.target = fabric.gbps
        self.next = self.expected = self.queued = self.round = self.steps = self.pauses = 0
        self.alpha, self.notified, self.cuts, self.paused, self.held = 1, False, False, False, False
        self.repair, self.placed, self.naked = [], set(), None

    def packet(self, psn, marked=False):
        place, size = psn % self.fabric.message, self.fabric.mtu
        last = place == self.fabric.message - 1
        rest = (b"" if place else pcaps.reth(size * self.fabric.message)) + bytes(size)
        return frame(self.number, RECEIVER, 8 if last else 7 if place else 6, self.first + psn,
                     rest, 26 << 2 | 2 | marked, last)

    def next_packet(self):
        psn = self.repair.pop() if self.repair else self.next
        self.next += psn == self.next
        return psn

    def send(self):
        fabric = self.fabric
        fabric.after(fabric.bits / self.rate, self.send)
        psn = None if self.held else self.next_packet()
        if psn is None:
            return
        if self.number == 1:
            fabric.tap("sender", self.packet(psn))
        fabric.after(fabric.delay, self.enqueue, psn)

    def enqueue(self, psn):
        fabric = self.fabric
        if (fabric.queued >= fabric.buffer or self.queued >= fabric.xoff + fabric.headroom
                or fabric.random.random() < fabric.loss):
            fabric.lost += 1
            return
        fabric.queued, self.queued = fabric.queued + 1, self.queued + 1
        fabric.free = max(fabric.free, fabric.now) + fabric.bits / fabric.gbps
        fabric.after(fabric.free - fabric.now, self.dequeue, psn)
        if self.queued >= fabric.xoff and not self.paused:
            self.paused = True
            fabric.after(fabric.delay, self.hear_pause, True)

    def dequeue(self, psn):
        fabric = self.fabric
        fabric.queued, self.queued = fabric.queued - 1, self.queued - 1
        marked = fabric.random.random() < (fabric.queued / fabric.kmin - 1) / 3
        fabric.after(fabric.delay + fabric.random.random() * fabric.spray, self.arrive, psn, marked)
        if self.paused and self.queued < fabric.xoff / 2:
            self.paused = False
            fabric.after(fabric.delay, self.hear_pause, False)

    def hear_pause(self, paused):
        if self.number == 1:
            self.fabric.pause("sender", SWITCH_MAC, 0xffff * paused)
        self.held = paused and self.fabric.heeds_pause
        self.pauses += 1
        if paused:
            self.fabric.after(0xffff * 256 / self.fabric.gbps, self.refresh, self.pauses)

    def refresh(self, since):
        if since == self.pauses:
            self.hear_pause(True)

    def arrive(self, psn, marked):
        fabric, before = self.fabric, self.expected
        fabric.tap("receiver", self.packet(psn, marked))
        if marked:
            self.reply(CNP, 0, bytes(16), self.hear_cnp)
        if psn == self.expected or fabric.selective:
            self.placed.add(psn)
        while self.expected in self.placed:
            self.placed.remove(self.expected)
            self.expected += 1
        if self.expected // fabric.message > before // fabric.message:
            self.reply(ACK, self.expected - 1, self.aeth(0x1f), lambda psn: None)
        window = 2 * fabric.spray * fabric.gbps // fabric.bits if fabric.selective else 0
        if psn > self.expected + window and (not self.naked or self.naked[0] != self.expected
                                             or fabric.now > self.naked[1] + 200 * US):
            self.naked = self.expected, fabric.now
            self.reply(ACK, self.expected, self.aeth(NAK), self.hear_nak)

    def aeth(self, syndrome):
        return struct.pack(">I", syndrome << 24 | self.expected // self.fabric.message)

    def reply(self, opcode, psn, rest, action):
        data = frame(RECEIVER, self.number, opcode, (self.first + psn) * (opcode != CNP), rest)
        self.fabric.after(300, self.fabric.tap, "receiver", data)
        if self.number == 1:
            self.fabric.after(300 + 2 * self.fabric.delay, self.fabric.tap, "sender", data)
        self.fabric.after(1300 + 2 * self.fabric.delay, action, psn)

    def hear_nak(self, psn):
        if self.fabric.selective:
            self.repair.append(psn)
        else:
            self.next = psn

    def hear_cnp(self, _):
        self.notified = True
        if self.fabric.controller == "share":
            self.rate = self.fabric.gbps / self.fabric.senders
        elif self.fabric.controller == "dcqcn" and not self.cuts:
            self.cuts = True
            self.cut()

    def cut(self):
        fabric, gain = self.fabric, self.fabric.decrease / US / 256
        fabric.after(fabric.decrease, self.cut)
        if self.notified:
            self.target = self.rate if self.steps else self.target
            self.rate = max(self.rate * (1 - self.alpha / 2), fabric.floor)
            self.round, self.steps = self.round + 1, 0
            fabric.after(fabric.increase, self.rise, self.round)
        self.alpha, self.notified = self.alpha * (1 - gain) + gain * self.notified / 2, False

    def rise(self, since):
        if since == self.round:
            self.target = min(self.target + 0.05 * (self.steps > 0), self.fabric.gbps)
            self.rate, self.steps = (self.rate + self.target) / 2, self.steps + 1
            self.fabric.after(self.fabric.increase, self.rise, since)


class ReadFlow(Flow):
    """Its receiver keeps eight READs open, and on a gap asks again for all that it lacks.
    A packet is its PSN, and whether it is the first to answer a request."""

    def __init__(self, fabric, number):
        super().__init__(fabric, number)
        self.owed, self.asked, self.heard = [], 0, 0
        for _ in range(8):
            self.read_next()

    def read_next(self):
        self.read(self.asked)
        self.asked += self.fabric.message

    def rest(self, psn):
        return range(psn, psn - psn % self.fabric.message + self.fabric.message)

    def read(self, psn):
        self.reply(READ, psn, pcaps.reth(len(self.rest(psn)) * self.fabric.mtu), self.hear_read)

    def hear_read(self, psn):
        self.owed = self.owed * (psn >= self.heard) + [(n, n == psn) for n in self.rest(psn)]
        self.heard = self.rest(psn).stop

    def packet(self, packet, marked=False):
        psn, first = packet
        opcode = ((14, 15), (13, 16))[first][len(self.rest(psn)) == 1]
        return frame(self.number, RECEIVER, opcode, self.first + psn,
                     self.aeth(0x1f) * (opcode != 14) + bytes(self.fabric.mtu),
                     26 << 2 | 2 | marked)

    def next_packet(self):
        return self.owed.pop(0) if self.owed else None

    def arrive(self, packet, marked):
        self.fabric.tap("receiver", self.packet(packet, marked))
        if packet[0] == self.expected:
            self.expected += 1
            if self.expected % self.fabric.message == 0:
                self.read_next()
        elif packet[0] > self.expected != self.naked:
            self.naked = psn = self.expected
            while psn < self.asked:
                self.read(psn)
                psn = self.rest(psn).stop

"""An operator and a scripted perftest: `perftest_peer.py SCRIPT COMMAND...`, in a fresh namespace.

Runs COMMAND, does what each line that it prints asks for, and prints what happened as JSON. SCRIPT
is a JSON object: `typed` adds options, and the other members are read where they act.
"""
import argparse
import json
import socket
import struct
import subprocess
import sys
import time

from pcaps import aeth, reth, roce

OURS, PEER, STRANGER, ELSEWHERE = (f"198.18.2.{n}" for n in range(1, 5))
TESTER, NIC = "198.18.0.16", "198.18.0.2"
FIRST_QPN, FIRST_PSN, NAK = 0x31, 0xfffffe, 0x60
WRITE_ONLY, SEND_ONLY, ACK = 0x0a, 0x04, 0x11
TIMEOUT = 120  # only so that a hang ends
BTH = 42


def parse(words):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("program")
    for flag in "ipmsqtQunDfx":
        parser.add_argument(f"-{flag}", type=int)
    parser.add_argument("-d")
    options = parser.parse_known_args(words)[0]
    options.client = OURS in words
    return options


def dial(source, target, port):
    return socket.create_connection((target, port), TIMEOUT, (source, 0))


def greeting(source, target, port):
    """What a caller gets for its version."""
    try:
        with dial(source, target, port) as line:
            line.sendall(b"6.06".ljust(16, b"\0"))
            return "answer" if line.recv(16) else "hang-up"
    except ConnectionRefusedError:
        return "refusal"
    except ConnectionError:
        return "hang-up"


class Perftest:
    def __init__(self, options, script, seen):
        self.options, self.script, self.seen = options, script, seen
        self.sends = options.program == "ib_send_bw"
        self.wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(0x0800))
        self.wire.bind(("far", 0x0800))
        self.wire.settimeout(0.05)
        if options.client:
            self.line = dial(PEER, OURS, options.p)
        else:
            with socket.create_server((PEER, options.p)) as server:
                server.settimeout(TIMEOUT)
                self.line, (seen["caller"], _) = server.accept()
        self.line.settimeout(None)
        self.line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def trade(self, ours):
        """As perftest does, it takes a short read for the end."""
        if self.options.client:
            self.line.sendall(ours)
        theirs = self.line.recv(len(ours))
        if len(theirs) != len(ours):
            raise ConnectionError
        if not self.options.client:
            self.line.sendall(ours)
        return theirs

    def trade_keys(self, qp=0):
        gid = socket.inet_pton(socket.AF_INET6, self.script.get("gid", f"::ffff:{NIC}"))
        address = 0x7f0000000000 + (self.options.q + qp) * max(self.options.s, 4096)
        ours = (f"0000:0001:{FIRST_QPN + qp:06x}:{FIRST_PSN:06x}:00000007:{address:016x}:"
                f"{gid.hex(':')}:00000000:\0")
        return [int(field, 16) for field in self.trade(ours.encode()).split(b":")[:-1]]

    def connect(self):
        version = self.script.get("version", "6.06").encode("latin-1").ljust(16, b"\0")
        self.seen["version"] = self.trade(version).rstrip(b"\0").decode()
        if self.options.client:
            self.seen["latecomer"] = greeting(PEER, OURS, self.options.p)
        self.trade(struct.pack(">I", 4096))
        self.trade(struct.pack(">I", 64))
        self.trade(b"%d\0" % (self.options.m.bit_length() - 8))
        self.keys = [self.trade_keys(qp) for qp in range(self.options.q)]
        for qp in [0] * self.sends + list(range(self.options.q)) + [0]:
            self.trade_keys(qp)

    def listen(self):
        """The opcode, QP, PSN and syndrome of the next packet; None once the line stirs."""
        while True:
            try:
                frame = self.wire.recv(9000)
                qp, psn = struct.unpack_from(">II", frame, BTH + 4)
                return frame[BTH], qp % 2**24, psn % 2**24, frame[BTH + 12]
            except TimeoutError:
                try:
                    self.line.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
                    return None
                except BlockingIOError:
                    pass

    def send_from(self, first, qpn, count):
        size = self.options.s
        opcode, header = (SEND_ONLY, b"") if self.sends else (WRITE_ONLY, reth(size))
        for n in range(first, count):
            self.wire.send(roce(NIC, TESTER, opcode, qpn, FIRST_PSN + n, header + bytes(size),
                                ack_req=True))

    def send(self):
        count = self.options.n or 5
        time.sleep(0.3)  # a rate limiter first times the CPU
        for key in self.keys:
            self.send_from(0, key[2], count)
            acked = 0
            while acked < count:
                if not (packet := self.listen()):
                    raise ConnectionError
                number = (packet[2] - FIRST_PSN) % 2**24
                if packet[3] == NAK:
                    self.seen.setdefault("naks", []).append(number)
                    self.send_from(number, key[2], count)
                else:
                    acked = number + 1

    def serve(self):
        while packet := self.listen():
            key = self.keys[packet[1] - FIRST_QPN]
            self.seen.setdefault("requests", []).append((packet[2] - key[3]) % 2**24)
            self.wire.send(roce(NIC, TESTER, ACK, key[2], packet[2], aeth()))

    def run(self):
        if self.script.get("silent"):
            while self.line.recv(16):
                pass
            return
        self.connect()
        if self.script.get("dies"):
            return
        self.send() if self.options.client else self.serve()
        self.trade_keys()
        if not self.sends:
            row = self.options.s, (self.options.n or 5) * self.options.q, 3.0, 2.0, 0.001
            self.seen["report"] = [struct.unpack(form, self.trade(struct.pack(form, value)))[0]
                                   for form, value in zip([">Q"] * 2 + [">d"] * 3, row)]
            self.trade_keys()
        self.seen["finished"] = True


def obey(words, script, seen):
    options = parse(words + script.get("typed", "").split())
    if script.get("strangers"):
        seen["stranger"] = greeting(STRANGER, OURS, options.p)
        seen["elsewhere"] = greeting(PEER, ELSEWHERE, options.p)
    if script.get("absent"):
        return
    perftest = Perftest(options, script, seen)
    with perftest.line:
        try:
            perftest.run()
        except ConnectionError:
            pass


def main():
    subprocess.run(["ip", "-batch", "-"], check=True, text=True, input="\n".join([
        "link set lo up", "link add near type veth peer far", "link set near mtu 9000 up",
        "link set far mtu 9000 up",
        *(f"address add {address} dev lo" for address in (OURS, PEER, STRANGER, ELSEWHERE))]))
    script, seen, said = json.loads(sys.argv[1]), {}, ""
    with subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True) as anytest:
        for line in anytest.stdout:
            said += line
            if line.startswith("  ib_"):
                obey(line.split(), script, seen)
    print(json.dumps({**seen, "said": said, "status": anytest.returncode}))


if __name__ == "__main__":
    main()

"""Applications' traces: real ones on the stand-in provider, and made ones with exact times."""
import ipaddress
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy

from harness import BUILD, anytest, run_into

STAND_IN = BUILD / "tests" / "tracing"
APPLICATION = STAND_IN / "application"
ON_STAND_IN = {**os.environ, "LD_LIBRARY_PATH": str(STAND_IN)}
POST, COMPLETION, UCX, UCX_DONE, QP, QP_TEXT, BYPASS = range(16, 23)
WRITE, WRITE_IMM, SEND, _, READ = range(5)
SIGNALLED, FIRST, COMPLETE = 1, 4, 8
RECEIVE = 0x80
EPOCH_NS = 1_800_000_000 * 10**9
ROW = numpy.dtype([("time_ns", "u8"), ("aux", "u8"), ("flow", "u4"), ("psn", "u4"),
                   ("wire_bytes", "u2"), *((name, "u1") for name in (
                       "kind", "opcode", "syndrome", "tos", "flags", "port"))])


def trace(folder, *words, status=0, **options):
    return anytest("trace", "-o", folder, "--", APPLICATION, *words, status=status,
                   **{"env": ON_STAND_IN, **options})


def analyze(*paths, status=0):
    return json.loads(anytest("analyze", *paths, "--json", status=status).stdout)


def replay(folder, *paths, sets=None, testbed="model", status=0):
    return run_into(folder, "replay", *paths, "--testbed", testbed, sets=sets, status=status)


def counts(result):
    return {key: result["application"][key] for key in ("qps", "requests", "bytes", "by_verb")}


def rows_of(folder):
    streams = []
    for path in sorted(Path(folder).glob("*/streams/*.h5")):
        with h5py.File(path, "r") as file:
            streams.append(file["records"][:])
    return numpy.concatenate(streams)


def address(host):
    return f"198.18.100.{host + 1}"


class Process:
    """A rank on a host of its own. Times count from the job's start."""

    def __init__(self, host, start_ns=EPOCH_NS):
        self.host, self.start_ns, self.threads = host, start_ns, {}
        self.name, self.device, self.address_of = f"gpu{host}", "mlx5_0", address

    def add(self, ns, kind, thread=0, **fields):
        fields = {"time_ns": self.start_ns + int(ns), "kind": kind, **fields}
        self.threads.setdefault(thread, []).append(tuple(int(fields.get(n, 0)) for n in ROW.names))

    def qp(self, number, peer, peer_number, dscp=26):
        self.add(0, QP, flow=number, psn=peer_number, opcode=2, wire_bytes=4096, tos=dscp << 2)
        text = b"".join(ipaddress.ip_address(f"::ffff:{self.address_of(host)}").packed
                        for host in (self.host, peer)) + self.device.encode().ljust(16, b"\0")
        for piece, word in enumerate(numpy.frombuffer(text, "<u8")):
            self.add(0, QP_TEXT, flow=number, opcode=piece, aux=word)

    def post(self, ns, qp, size, verb=WRITE, took=100, thread=0):
        self.add(ns, POST, thread, flow=qp, psn=size, opcode=verb, aux=took,
                 flags=FIRST | SIGNALLED)

    def completion(self, ns, qp, waited=0, opcode=1, status=0, thread=0):
        self.add(ns, COMPLETION, thread, flow=qp, aux=waited, opcode=opcode, syndrome=status)

    def write(self, folder, blank, job="7.0", **facts):
        part = Path(folder) / f"{self.name}-1"
        part.mkdir(parents=True)
        shutil.copy(blank, part)
        with h5py.File(part / "trace.h5", "r+") as file:
            del file["run"]
            file["run"] = numpy.bytes_(json.dumps({
                "command": "trace", "name": "train", "host": self.name, "pid": 1,
                "job": job, "rank": str(self.host), "session": f"{job} {self.host} {self.start_ns}",
                "started_ns": self.start_ns, "ended_ns": self.start_ns + 10**8,
                "streams": [f"thread{n}" for n in range(len(self.threads))], **facts}))
            for n, rows in enumerate(self.threads.values()):
                file["streams"][f"thread{n}"] = numpy.array(sorted(rows, key=lambda r: r[0]), ROW)


def ring(ranks, steps=24, size=1 << 18, slow=None, late=None, polls_late=None, clocks=None,
         gbps=90, latency_ns=4000, slow_gbps=None, process_of=Process):
    """Each rank sends to the next once it has received from the last."""
    processes = [process_of(rank, EPOCH_NS + (clocks or {}).get(rank, 0)) for rank in range(ranks)]
    ready = [1000] * ranks
    usual_ns = size * 8 // gbps + latency_ns
    slow_ns = size * 8 // slow_gbps + latency_ns if slow_gbps else 4 * usual_ns
    for rank, process in enumerate(processes):
        process.qp(1, (rank + 1) % ranks, 2)
        process.qp(2, (rank - 1) % ranks, 1)
    for _ in range(steps):
        posts = [ns + (200_000 if rank == late else 1000) for rank, ns in enumerate(ready)]
        ends = [ns + (slow_ns if rank == slow else usual_ns) for rank, ns in enumerate(posts)]
        for rank, process in enumerate(processes):
            process.post(posts[rank], 1, size, WRITE_IMM)
            now = posts[rank] + (150_000 if rank == polls_late else 100)
            for ns, qp, opcode in sorted([(ends[rank], 1, 1), (ends[rank - 1], 2, RECEIVE + 1)]):
                process.completion(max(ns, now), qp, max(ns - now, 0), opcode)
                now = max(ns, now)
            ready[rank] = now
    return processes

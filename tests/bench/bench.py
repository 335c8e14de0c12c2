"""`make bench`: the shipped loops beside their baselines. docs/performance.md gives the method."""
import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Callable, Dict, NamedTuple, Optional

from by_hand import Pipeline, wait_for
from captures import Capture
from harness import BUILD, TIMEOUT, TOOLS

SAMPLE_SECONDS = 0.3
ATTEMPTS = 10  # at a sample in which no record is dropped
RING_RECORDS = 1 << 19
BURST = 64
FRAME_OVERHEAD_BYTES = 58  # Ethernet, IPv4, UDP, BTH and ICRC
CORES = sorted(os.sched_getaffinity(0))
MEASURED_CORE, OTHER_CORE = CORES[-1], CORES[0]

Sample = Callable[[], float]  # measures once, and returns a rate


class Row(NamedTuple):
    ours: Sample
    baseline: Sample
    baseline_name: str


def cpu_seconds(task: Path) -> float:
    return int((task / "schedstat").read_text().split()[0]) / 1e9


class Stages:
    """Starts what the rows need on first use, and keeps it up between samples."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack

    @cached_property
    def null(self) -> Pipeline:
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        cores = {"tx": MEASURED_CORE, **dict.fromkeys(("primary", "rx", "logger"), OTHER_CORE)}
        return self.stack.enter_context(Pipeline(
            folder, "null", {"tester.tx_threads": 1, "tester.ring_records": RING_RECORDS},
            stages=("tx", "rx", "logger"), cores=cores, logger=TOOLS / "shm_discard"))

    def tx(self, mtu: int, qps: int) -> float:
        """Frames for each CPU second of anytest-tx."""
        task = Path(f"/proc/{self.null.processes['tx'].pid}")
        for _ in range(ATTEMPTS):
            self.null.arm(f'role = "np"; duration = "{SAMPLE_SECONDS}s"; mtu = {mtu};'
                          f'flows = ({{ qps = {qps}; }});')
            before = cpu_seconds(task)
            trial = self.null.run(pause=0.05)
            frames = trial.counter("tx_frames")
            if frames and frames == trial.counter("records", "tx0") and not (
                    trial.counter("record_drops") or trial.counter("tx_refused")):
                return frames / (cpu_seconds(task) - before)
        sys.exit("bench: records were dropped in every attempt; run it on a quieter machine")


def forwarding_thread(process: subprocess.Popen) -> Optional[Path]:
    if process.poll() is not None:
        sys.exit(f"bench: dpdk-testpmd failed:\n{process.communicate()[0]}")
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return next((task for task in tasks if "worker" in (task / "comm").read_text()), None)


def testpmd(mtu: int) -> float:
    """Frames for each CPU second of testpmd's forwarding thread."""
    command = ["dpdk-testpmd", f"--lcores=0@{OTHER_CORE},1@{MEASURED_CORE}", "--no-pci",
               "--in-memory", "--no-telemetry", "--iova-mode=va", "--vdev=net_null0,no-rx=1", "--",
               "--forward-mode=txonly", f"--txpkts={mtu + FRAME_OVERHEAD_BYTES}",
               f"--burst={BURST}", "--mbuf-size=4352", "--total-num-mbufs=2048", "--no-mlockall",
               "--interactive", "--auto-start"]
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime, subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            text=True, env={**os.environ, "RUNTIME_DIRECTORY": runtime}) as process:
        wait_for(lambda: forwarding_thread(process))
        task = forwarding_thread(process)
        assert task and process.stdin
        wait_for(lambda: cpu_seconds(task) > SAMPLE_SECONDS, pause=0.05)
        print("stop", file=process.stdin, flush=True)
        wait_for(lambda: "State:\tS" in (task / "status").read_text())
        seconds = cpu_seconds(task)
        output = process.communicate("quit\n", timeout=TIMEOUT)[0]
    return int(re.findall(r"TX-packets: *(\d+)", output)[-1]) / seconds


def rows(stages: Stages) -> Dict[str, Row]:
    folder = Path(stages.stack.enter_context(tempfile.TemporaryDirectory()))
    cut, whole = Capture(folder, 128), Capture(folder, 65535)
    return {
        "tx_1024": Row(partial(stages.tx, 1024, 64), partial(testpmd, 1024), "testpmd txonly"),
        "tx_4096": Row(partial(stages.tx, 4096, 64), partial(testpmd, 4096), "testpmd txonly"),
        "tx_4096_qps": Row(partial(stages.tx, 4096, 4096), partial(stages.tx, 4096, 64),
                           "ours at 64 QPs"),
        "pcap": Row(cut.ours, lambda: cut.tshark, "tshark -T fields"),
        "pcap_whole": Row(whole.ours, lambda: whole.tshark, "tshark -T fields"),
        "pcap_memory": Row(partial(cut.peak_bytes, 1), partial(cut.peak_bytes, 0.25),
                           "our peak bytes after a quarter of the file"),
    }


def measure(row: Row, samples: int) -> Dict[str, float]:
    """The two take turns, so that a change in the machine's load falls on both."""
    pairs = [(row.ours(), row.baseline()) for _ in range(samples)]
    ours, baseline = (statistics.median(rates) for rates in zip(*pairs))
    return {"ours": round(ours), "baseline": round(baseline), "ratio": round(ours / baseline, 3)}


def main() -> None:
    results = {}
    with ExitStack() as stack:
        table = rows(Stages(stack))
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("names", nargs="*", help=f"of {', '.join(table)}; by default all")
        parser.add_argument("--samples", type=int, default=11)
        options = parser.parse_args()
        if set(options.names) - set(table) or options.samples < 1:
            parser.error(f"name rows of {', '.join(table)}, and at least one sample")
        print(f"{'millions a second':<18}{'ours':>8}{'baseline':>10}{'ratio':>7}")
        for name in options.names or table:
            result = results[name] = measure(table[name], options.samples)
            print(f"{name:<18}{result['ours'] / 1e6:8.2f}{result['baseline'] / 1e6:10.2f}"
                  f"{result['ratio']:7.2f}  against {table[name].baseline_name}", flush=True)
    (BUILD / "bench.json").write_text(json.dumps(results, indent=2) + "\n")
    print(f"These are CPU ceilings, not wire rates. Written to {BUILD / 'bench.json'}")


if __name__ == "__main__":
    main()

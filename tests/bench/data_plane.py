"""The stages that send and receive, beside dpdk-testpmd."""
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Dict, Optional, Tuple

from by_hand import Pipeline
from harness import ROOT, TIMEOUT, TOOLS, wait_for
from row import MEASURED_CORE, MEMORY, OTHER_CORE, Row, task_seconds, touch_memory

SAMPLE_SECONDS = 0.3
ATTEMPTS = 10  # at a sample in which no record is dropped
RING_RECORDS = 1 << 19
BURST = 64
PIPELINE_SECONDS = 0.5
FLOOR_FRAMES = 1 << 25
RX_FRAMES = 1 << 21
RX_MESSAGE_FRAMES = 64
FRAME_OVERHEAD_BYTES = 58  # Ethernet, IPv4, UDP, BTH and ICRC
WIRE_OVERHEAD_BYTES = 24  # FCS, preamble and gap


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
            before = task_seconds(task)
            trial = self.null.run(pause=0.05)
            frames = trial.counter("tx_frames")
            if frames and frames == trial.counter("records", "tx0") and not (
                    trial.counter("record_drops") or trial.counter("tx_refused")):
                return frames / (task_seconds(task) - before)
        sys.exit("bench: records were dropped in every attempt; run it on a quieter machine")


def logged_rate(link_bps: float) -> Tuple[float, bool]:
    """Records a second of wall time that reached a file on tmpfs, and whether all of them did."""
    cores = {"tx": MEASURED_CORE, **dict.fromkeys(("primary", "rx", "logger"), OTHER_CORE)}
    testbed = (ROOT / "conf/testbeds/null.cfg").read_text().replace("10Tbps", f"{link_bps:.0f}bps")
    with tempfile.TemporaryDirectory(dir=MEMORY) as folder, Pipeline(
            Path(folder), "null", {"tester.tx_threads": 1, "tester.ring_records": 4 * RING_RECORDS},
            stages=("tx", "rx", "logger"), cores=cores) as pipeline:
        touch_memory(2 << 30)
        pipeline.arm(f'role = "np"; duration = "{PIPELINE_SECONDS}s"; mtu = 1024;'
                     'flows = ({ qps = 64; });', testbed=testbed)
        began = time.monotonic()
        trial = pipeline.run(pause=0.01)
        seconds = time.monotonic() - began  # until the last record is in the file
        rows = sum(stream["end_row"] - stream["first_row"] for stream in trial.host["streams"]
                   if stream["name"].endswith("tx0"))
        return rows / seconds, rows == trial.counter("tx_frames") and not trial.counter(
            "record_drops")


def pipeline() -> float:
    """Lowers the link's rate until the logger keeps up."""
    link_bps = 1e13
    for _ in range(ATTEMPTS):
        rate, whole = logged_rate(link_bps)
        if whole:
            return rate
        link_bps = min(rate * 8 * (1024 + FRAME_OVERHEAD_BYTES + WIRE_OVERHEAD_BYTES),
                       0.95 * link_bps)
    sys.exit("bench: records were dropped in every attempt; run it on a quieter machine")


def tx_floor() -> float:
    """Frames for each CPU second of a loop that only hands templates to the port."""
    return FLOOR_FRAMES * 1e9 / int(subprocess.check_output(
        ["taskset", "-c", str(MEASURED_CORE), TOOLS / "tx_floor", str(FLOOR_FRAMES)],
        stderr=subprocess.DEVNULL, timeout=TIMEOUT))


def rx(check_icrc: str, role: str = "rp", rules: str = "", payloads: str = "alike") -> float:
    """Frames for each CPU second of the rx stage's polls."""
    scenario = (f'role = "{role}"; duration = "1s"; mtu = 1024; rules = ({rules});'
                'flows = ({ qps = 64; message = "64KiB"; });')
    done = json.loads(subprocess.check_output(
        ["taskset", "-c", str(MEASURED_CORE), TOOLS / "rx_preloaded", str(RX_FRAMES), payloads,
         scenario, f"tester.check_icrc={check_icrc}"], cwd=ROOT, stderr=subprocess.DEVNULL,
        timeout=TIMEOUT))
    acks = RX_FRAMES // RX_MESSAGE_FRAMES if role == "rp" else 0  # a switch test is in open loop
    if (done["records"], done["acks"], done["icrc_bad"]) != (RX_FRAMES, acks, 0):
        sys.exit(f"bench: rx did not record and acknowledge {RX_FRAMES} frames: {done}")
    return RX_FRAMES / done["cpu_ns"] * 1e9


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
        wait_for(lambda: task_seconds(task) > SAMPLE_SECONDS, pause=0.05)
        print("stop", file=process.stdin, flush=True)
        wait_for(lambda: "State:\tS" in (task / "status").read_text())
        seconds = task_seconds(task)
        output = process.communicate("quit\n", timeout=TIMEOUT)[0]
    return int(re.findall(r"TX-packets: *(\d+)", output)[-1]) / seconds


def rows(stack: ExitStack) -> Dict[str, Row]:
    stages = Stages(stack)
    return {
        "tx_1024": Row(partial(stages.tx, 1024, 64), partial(testpmd, 1024), "testpmd txonly"),
        "tx_4096": Row(partial(stages.tx, 4096, 64), partial(testpmd, 4096), "testpmd txonly"),
        "tx_4096_qps": Row(partial(stages.tx, 4096, 4096), partial(stages.tx, 4096, 64),
                           "ours at 64 QPs"),
        "tx_floor": Row(tx_floor, partial(testpmd, 1024), "testpmd txonly"),
        "pipeline": Row(pipeline, partial(testpmd, 1024), "testpmd txonly", samples=5),
        "rx": Row(partial(rx, "false"), partial(testpmd, 1024), "testpmd txonly", goal=1.5),
        "rx_icrc": Row(partial(rx, "true"), partial(testpmd, 1024), "testpmd txonly", goal=0.4),
        "rx_default": Row(partial(rx, "auto"), partial(testpmd, 1024), "testpmd txonly", goal=1),
    }

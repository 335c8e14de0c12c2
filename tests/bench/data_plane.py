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
from row import MEASURED_CORE, MEMORY, OTHER_CORE, Row, Sample, task_seconds, touch_memory

SAMPLE_SECONDS = 0.3
ATTEMPTS = 10  # at a sample in which no record is dropped
RING_RECORDS = 1 << 19  # so that a sample outlasts a stall of the core that discards them
BURST = 64
PIPELINE_SECONDS = 0.3
FLOOR_FRAMES = 1 << 24
TX_FRAMES = 1 << 23
HELD_FRAMES = 512  # by a TX queue, which then needs 1,024 templates
RX_FRAMES = 1 << 20
FRAME_OVERHEAD_BYTES = 58  # Ethernet, IPv4, UDP, BTH and ICRC
WIRE_OVERHEAD_BYTES = 24  # FCS, preamble and gap

PLAIN = 'role = "np"; flows = ({ qps = 64; open_loop = true; });'
SWITCH_TEST = """role = "cp"; flows = (
    { name = "main"; verb = "send"; qps = 32; rate = "50%"; jitter = 0.5; },
    { name = "side"; verb = "send"; qps = 32; rate = "50%"; jitter = 0.5; first_sender = 1; });"""
TIMED_CNPS = """role = "rp"; flows = ({ qps = 64; });
    rules = ({ action = "cnp"; period = "100ns"; });"""
TX_RULES = 'rules = ({ action = "mark"; every = 4; }, { action = "drop"; every = 1000; });'
RX_RULES = '{ action = "delay"; delay = "50us"; }'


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
            Path(folder), "null", {"tester.tx_threads": 1},
            stages=("tx", "rx", "logger"), cores=cores) as pipeline:
        touch_memory()
        pipeline.arm(f'role = "np"; duration = "{PIPELINE_SECONDS}s"; mtu = 1024;'
                     'flows = ({ qps = 64; });', testbed=testbed)
        began = time.monotonic()
        trial = pipeline.run(pause=0.01)
        seconds = time.monotonic() - began  # until the last record is in the file
        rows = sum(stream["end_row"] - stream["first_row"] for stream in trial.host["streams"]
                   if stream["name"].endswith("tx0"))
        return rows / seconds, rows == trial.counter("tx_frames") and not trial.counter(
            "record_drops")


class Pipelined:
    """Lowers the link's rate until the logger keeps up. The next sample begins a little higher."""

    def __init__(self) -> None:
        self.link_bps = 1e13

    def __call__(self) -> float:
        for _ in range(3 * ATTEMPTS):
            rate, whole = logged_rate(self.link_bps)
            logged_bps = rate * 8 * (1024 + FRAME_OVERHEAD_BYTES + WIRE_OVERHEAD_BYTES)
            if whole:
                self.link_bps = min(1e13, 1.1 * self.link_bps)
                return rate
            self.link_bps = min(logged_bps, 0.9 * self.link_bps)
        sys.exit("bench: records were dropped in every attempt; run it on a quieter machine")


def tool(name: str, *words: object) -> bytes:
    return subprocess.check_output(
        ["taskset", "-c", str(MEASURED_CORE), TOOLS / name, *map(str, words)], cwd=ROOT,
        stderr=subprocess.DEVNULL, timeout=TIMEOUT)


def tx_floor() -> float:
    """Frames for each CPU second of a loop that only hands on templates and records."""
    return FLOOR_FRAMES * 1e9 / int(tool("tx_floor", FLOOR_FRAMES))


def tx_alone(scenario: str, mtu: int = 1024, held: int = 0) -> float:
    """Frames for each CPU second of the tx stage in a process of its own."""
    frames, records, cpu_ns = map(int, tool(
        "tx_queued", TX_FRAMES, held, f'duration = "60s"; mtu = {mtu}; {scenario}').split())
    if not TX_FRAMES <= frames <= records:
        sys.exit(f"bench: tx sent {frames} frames of {TX_FRAMES}, and recorded {records}")
    return frames / cpu_ns * 1e9


def rx(check_icrc: str, role: str = "rp", rules: str = "", mode: str = "alike",
       message_frames: int = 64) -> float:
    """Frames for each CPU second of the rx stage's polls."""
    scenario = (f'role = "{role}"; duration = "1s"; mtu = 1024; rules = ({rules});'
                f'flows = ({{ qps = 64; message = "{message_frames}KiB"; }});')
    done = json.loads(tool("rx_preloaded", RX_FRAMES, mode, scenario,
                           f"tester.check_icrc={check_icrc}"))
    answers = role == "rp" and mode != "floor"  # a switch test is in open loop
    acks = RX_FRAMES // message_frames if answers else 0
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


def beside_testpmd(ours: Sample, goal: Optional[float], mtu: int = 1024, samples: int = 5) -> Row:
    return Row(ours, partial(testpmd, mtu), "testpmd txonly", samples, goal)


def rows(stack: ExitStack) -> Dict[str, Row]:
    stages = Stages(stack)
    tx_loops = {"tx_switch": SWITCH_TEST, "tx_rules": PLAIN + TX_RULES, "tx_cnps": TIMED_CNPS}
    rx_loops = {"rx_stamps": partial(rx, "auto", role="cp"),
                "rx_rules": partial(rx, "auto", rules=RX_RULES)}
    return {
        "tx_1024": beside_testpmd(partial(stages.tx, 1024, 64), 2),
        "tx_4096": beside_testpmd(partial(stages.tx, 4096, 64), 2, 4096),
        "tx_1024_ring": beside_testpmd(partial(tx_alone, PLAIN, 1024, HELD_FRAMES), 2),
        "tx_4096_ring": beside_testpmd(partial(tx_alone, PLAIN, 4096, HELD_FRAMES), 2, 4096),
        "tx_floor": beside_testpmd(tx_floor, None, samples=3),
        "tx_4096_qps": Row(partial(stages.tx, 4096, 4096), partial(stages.tx, 4096, 64),
                           "ours at 64 QPs", samples=3, goal=0.7),
        **{name: Row(partial(tx_alone, scenario), partial(tx_alone, PLAIN), "our plain WRITEs",
                     samples=3, goal=1 / 3) for name, scenario in tx_loops.items()},
        "pipeline": beside_testpmd(Pipelined(), 1.2, samples=3),
        "rx": beside_testpmd(partial(rx, "false"), 1.5),
        "rx_icrc": beside_testpmd(partial(rx, "true"), 0.4),
        "rx_default": beside_testpmd(partial(rx, "auto"), 1),
        "rx_floor": beside_testpmd(partial(rx, "false", mode="floor"), None),
        "rx_default_floor": beside_testpmd(partial(rx, "auto", mode="floor"), None),
        "rx_unknown": beside_testpmd(partial(rx, "auto", mode="unlike"), None, samples=3),
        "rx_short": beside_testpmd(partial(rx, "auto", message_frames=2), None, samples=3),
        **{name: Row(ours, partial(rx, "auto"), "`rx_default`", samples=3, goal=1 / 3)
           for name, ours in rx_loops.items()},
    }

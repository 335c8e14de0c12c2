"""anytest-logger behind a ring that is always full, beside plain ways to write the same records."""
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Dict, NamedTuple, Optional

from by_hand import Pipeline
from harness import BUILD, TOOLS
from row import MEASURED_CORE, MEMORY, OTHER_CORE, Row, touch_memory

LARGE_RING = {"tester.ring_records": 1 << 21}
SMALL_RING = {"tester.ring_records": 1 << 18}  # the default up to 100 Gb/s


class Rates(NamedTuple):
    """Records a second."""
    wall: float
    cpu: float


class Flooded(Pipeline):
    def launch(self, stage: str, *words: str, program: Optional[Path] = None) -> subprocess.Popen:
        return super().launch(stage, *words,
                              program=TOOLS / "shm_flood" if stage == "tx" else program)


def process_seconds(pid: int) -> float:
    """Of all its threads, io_uring's workers among them. The number is clock_getcpuclockid's."""
    return time.clock_gettime(~pid << 3 | 2)


def logger(parent: Path, sets: Dict[str, int]) -> Rates:
    cores = {"logger": MEASURED_CORE, **dict.fromkeys(("primary", "tx", "rx"), OTHER_CORE)}
    with tempfile.TemporaryDirectory(dir=parent) as folder, Flooded(
            Path(folder), "null", sets, stages=("tx", "rx", "logger"), cores=cores) as pipeline:
        flood, pid = pipeline.processes["tx"], pipeline.processes["logger"].pid
        if parent == MEMORY:
            touch_memory()
        before = process_seconds(pid)
        flood.send_signal(signal.SIGUSR1)
        assert flood.stdout
        records, wall_ns = map(int, flood.stdout.readline().split())
        return Rates(records / wall_ns * 1e9, records / (process_seconds(pid) - before))


def plain(way: str, parent: Path) -> Rates:
    if parent == MEMORY:
        touch_memory()
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        records, wall_ns, cpu_ns = map(int, subprocess.check_output(
            ["taskset", "-c", str(MEASURED_CORE), TOOLS / "plain_writer", way,
             f"{folder}/records"]).split())
    return Rates(records / wall_ns * 1e9, records / cpu_ns * 1e9)


def rows(_: ExitStack) -> Dict[str, Row]:
    """The build folder is on a disk, which /tmp may not be."""
    return {
        "logger": Row(lambda: logger(BUILD, LARGE_RING).wall, lambda: plain("raw", BUILD).wall,
                      "raw writes", samples=5, goal=0.9),
        "logger_cpu": Row(lambda: logger(BUILD, LARGE_RING).cpu, lambda: plain("hdf", BUILD).cpu,
                          "H5Dwrite appends", samples=3, goal=10),
        "logger_small_ring": Row(lambda: logger(BUILD, SMALL_RING).wall,
                                 lambda: plain("raw", BUILD).wall, "raw writes", samples=5,
                                 goal=0.85),
        "logger_tmpfs": Row(lambda: logger(MEMORY, LARGE_RING).wall,
                            lambda: plain("raw", MEMORY).wall, "raw writes", samples=3),
    }

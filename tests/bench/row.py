"""What every file of rows shares: a row, the cores, and the CPU time of what is measured."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, List, NamedTuple, Optional

CORES = sorted(os.sched_getaffinity(0))
MEASURED_CORE, OTHER_CORE = CORES[-1], CORES[0]
MEMORY = Path("/dev/shm")
TOUCHED_BYTES = 3 << 30  # far more than a sample writes, since it does not get the same pages
ZEROS = bytes(1 << 22)

Sample = Callable[[], float]  # measures once, and returns a rate, or else what its row's unit says


class Row(NamedTuple):
    ours: Sample
    baseline: Sample
    baseline_name: str
    samples: int = 7
    goal: Optional[float] = None  # the least ratio that the project aims for
    limit: Optional[float] = None  # the most, where less is better
    unit: str = "M/s"  # one that begins with M is shown in millions
    baseline_samples: Optional[int] = None  # fewer, of one that takes long


def touch_memory() -> None:
    """A virtual machine hands idle pages back, and would time its host's faults in their place."""
    with tempfile.TemporaryFile(dir=MEMORY) as file:
        os.posix_fallocate(file.fileno(), 0, TOUCHED_BYTES)
        for offset in range(0, TOUCHED_BYTES, len(ZEROS)):
            os.pwrite(file.fileno(), ZEROS, offset)


def task_seconds(task: Path) -> float:
    """The CPU time so far of a running thread, given by its folder in /proc."""
    return int((task / "schedstat").read_text().split()[0]) / 1e9


def program_seconds(command: List[object]) -> float:
    """The CPU time of a whole program on one core, its start-up and its children included."""
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(["taskset", "-c", str(MEASURED_CORE), *map(str, command)],
                                   stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"bench: {command[0]} ended with status {process.returncode}\n{errors.read()}")
    return usage.ru_utime + usage.ru_stime

"""What `anytest trace` adds to a call, on a provider that does nothing; and its memory."""
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from typing import Dict, List, Sequence

from harness import BIN
from row import MEMORY, Row
from traced import APPLICATION, ON_STAND_IN

POSTS = 50_000  # in a round; with their completions they fit a ring
ROUNDS = 20
ALLOWED_NS = 40


def output(command: List[object]) -> subprocess.CompletedProcess:
    return subprocess.run(list(map(str, command)), env=ON_STAND_IN, capture_output=True, text=True,
                          check=True)


def traced(words: List[str], before: Sequence[str] = ()) -> subprocess.CompletedProcess:
    """A dropped record is cheaper than one that is kept, so such a run does not count."""
    for _ in range(10):
        with tempfile.TemporaryDirectory(dir=MEMORY) as folder:
            done = output([*before, BIN / "anytest", "trace", "-o", folder, "--", APPLICATION,
                           *words])
        if "dropped" not in done.stderr:
            return done
    sys.exit("bench: the trace's writer keeps falling behind; the machine is too busy")


def calls_per_added_second(extended: int) -> float:
    """Half of the calls are posts, and half are polls that find a completion."""
    words = [f"count={POSTS}", f"rounds={ROUNDS}", f"extended={extended}", "time=1"]
    added_ns = int(traced(words).stdout) - int(output([APPLICATION, *words]).stdout)
    return 2 * POSTS * ROUNDS / added_ns * 1e9


def peak_bytes(rounds: int) -> float:
    """Of the larger of the application and the writer."""
    done = traced([f"count={POSTS}", f"rounds={rounds}"], ["/usr/bin/time", "-f", "%M"])
    return int(done.stderr.splitlines()[-1]) * 1024


def rows(_: ExitStack) -> Dict[str, Row]:
    calls = {name: Row(partial(calls_per_added_second, extended), lambda: 1e9 / ALLOWED_NS,
                       f"{ALLOWED_NS} ns added to each call", samples=5, goal=1)
             for extended, name in enumerate(("trace_call", "trace_extended"))}
    return {**calls, "memory_trace": Row(partial(peak_bytes, 50), partial(peak_bytes, 5),
                                         "its peak bytes for a tenth of the calls", samples=1,
                                         unit="MB")}

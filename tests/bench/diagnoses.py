"""How long a healthy diagnosis keeps the borrowed hosts."""
import tempfile
import time
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import Dict

from harness import Run, anytest
from row import Row

GOAL_SECONDS = {"model": 12, "lossless-400g": 60}
RELEASED_TRIALS = 206  # of `model`, in the first release
SET_UP_SECONDS = 0.08  # the least that a trial on hardware adds to its traffic


@lru_cache
def diagnosis(testbed: str) -> Dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        anytest("diagnose", "--testbed", testbed, "-o", Path(folder) / "run", status=0)
        wall = time.monotonic() - began
        hosts = [trial["hosts"][0] for trial in Run(Path(folder) / "run").trials()]
    return {"wall": wall, "trials": len(hosts), "set_up": SET_UP_SECONDS * len(hosts),
            "traffic": sum(host["stop_ns"] - host["start_ns"] for host in hosts) / 1e9}


def figure(testbed: str, name: str) -> float:
    return diagnosis(testbed)[name]


def rows(_: ExitStack) -> Dict[str, Row]:
    table = {}
    for testbed, seconds in GOAL_SECONDS.items():
        name, of = testbed.replace("-", "_"), partial(partial, figure, testbed)
        table |= {
            f"{name}_trials": Row(of("trials"), lambda: RELEASED_TRIALS,
                                  "`model` in the first release", samples=1, unit="trials",
                                  limit=0.5 if testbed == "model" else None),
            f"{name}_traffic": Row(of("traffic"), of("set_up"), "80 ms of set-up a trial",
                                   samples=1, unit="s"),
            f"{name}_wall": Row(of("wall"), partial(float, seconds), "the goal", samples=1,
                                unit="s", limit=1),
        }
    return table

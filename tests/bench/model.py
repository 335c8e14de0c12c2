"""The model's speed beside the wire that it stands for, and the memory of each stage."""
import tempfile
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Dict

from harness import run
from row import Row

VIRTUAL_MS = 200
STAGES = ("primary", "tx0", "rx0", "verbs", "logger")


def result(virtual_ms: int) -> Dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return run(Path(folder) / "run", "np/cnp-line-rate", {"duration": f"{virtual_ms}ms"}).result


first_result = lru_cache(result)


def per_wall_second() -> float:
    done = result(VIRTUAL_MS)
    return done["packets"]["roce"] / done["stages"][0]["wall_ns"] * 1e9


def per_virtual_second() -> float:
    return first_result(VIRTUAL_MS)["packets"]["roce"] / VIRTUAL_MS * 1e3


def peak_bytes(stage: str, virtual_ms: int) -> float:
    [row] = (row for row in first_result(virtual_ms)["stages"] if row["name"] == stage)
    return row["peak_rss_bytes"]


def rows(_: ExitStack) -> Dict[str, Row]:
    memory = {f"memory_{stage}": Row(partial(peak_bytes, stage, VIRTUAL_MS),
                                     partial(peak_bytes, stage, VIRTUAL_MS // 10),
                                     "its peak bytes in a tenth of the time", samples=1,
                                     unit="MB")
              for stage in STAGES}
    return {"model": Row(per_wall_second, per_virtual_second, "the modelled wire", samples=5,
                         goal=0.75),
            **memory}

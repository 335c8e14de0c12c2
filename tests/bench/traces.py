"""The analyzer on a run of 100 million records, beside a scan that only reads them."""
import subprocess
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Dict, List

import h5py

from harness import BIN, BUILD, TOOLS
from row import Row, program_seconds

RECORDS = 100_000_000
FRAME_NS = 88.48  # of the model's link, at MTU 1024


class Trace:
    """A run on the model that has time for so many packets, made on first use."""

    def __init__(self, stack: ExitStack, packets: int, *sets: str,
                 scenario: str = "np/cnp-line-rate") -> None:
        self.stack, self.scenario = stack, scenario
        self.sets = [f"duration={round(packets * FRAME_NS / 1e6)}ms", *sets]

    @cached_property
    def folder(self) -> Path:
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD))) / "run"
        subprocess.run([BIN / "anytest", "run", self.scenario, "-o", folder,
                        *(f"--set={each}" for each in self.sets)],
                       stdout=subprocess.DEVNULL, check=True)
        return folder

    @cached_property
    def streams(self) -> List[Path]:
        return sorted((self.folder / "streams").glob("*.h5"))

    @cached_property
    def records(self) -> int:
        total = 0
        for stream in self.streams:
            with h5py.File(stream, "r") as file:
                total += len(file["records"])
        return total

    @property
    def analysis(self) -> List[object]:
        return [BIN / "anytest", "analyze", self.folder, "--json", "--no-files"]

    def ours(self) -> float:
        """Records for each CPU second of the whole analysis."""
        return self.records / program_seconds(self.analysis)

    def scan(self) -> float:
        return self.records / program_seconds([TOOLS / "hdf_scan", *self.streams])

    def peak_bytes(self) -> float:
        """GNU time starts it, since a child's peak includes the process that it was forked from."""
        report = subprocess.run(["time", "--format=%M", *map(str, self.analysis)], check=True,
                                stdout=subprocess.DEVNULL, stderr=subprocess.PIPE).stderr
        return int(report.split()[-1]) * 1024


def rows(stack: ExitStack) -> Dict[str, Row]:
    whole, tenth = Trace(stack, RECORDS), Trace(stack, RECORDS // 10)
    many = Trace(stack, RECORDS // 2, "flows.0.qps=64", "flows.0.ecn=ect0")
    mixed = Trace(stack, RECORDS // 10, "flows.0.qps=64")
    fits = {"fit_switch": Trace(stack, RECORDS // 100, scenario="cp/marking-curve"),
            "fit_sender": Trace(stack, RECORDS // 20, scenario="rp/cut")}
    floors = {
        "fit_switch_floor": Trace(stack, RECORDS // 100, "measures=[]",
                                  scenario="cp/marking-curve"),
        "fit_sender_floor": Trace(stack, RECORDS // 20, 'measures=["qp_rates"]', scenario="rp/cut"),
    }
    return {
        "analyze": Row(whole.ours, whole.scan, "an H5Dread scan", goal=0.35),
        "analyze_memory": Row(whole.peak_bytes, tenth.peak_bytes,
                              "our peak bytes on a tenth of the records", samples=3, unit="MB"),
        "analyze_qps": Row(many.ours, many.scan, "an H5Dread scan"),
        "analyze_mixed": Row(mixed.ours, mixed.scan, "an H5Dread scan", goal=0.25),
        **{name: Row(trace.ours, tenth.ours, "`analyze` on a tenth", samples=3, goal=1 / 3)
           for name, trace in fits.items()},
        **{name: Row(trace.ours, tenth.ours, "`analyze` on a tenth", samples=3)
           for name, trace in floors.items()},
    }

"""A triage of 4,096 NICs' dumps, before and after, beside awk."""
import shutil
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Dict

import dumps
from harness import BIN
from row import Row, program_seconds

HOSTS, RAILS, QUEUES = 512, 8, 32
SUM = 'find "$0" -name "*.txt" -exec awk -F: \'{ sums[$1] += $2 }\' {} +'
NAMES_THE_ODD_NIC = '"$0" triage "$1/before" "$1/after" -o "$2" | grep -q "(gpu317 eth5) pauses"'


class Fleet:
    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack

    @cached_property
    def folder(self) -> Path:
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        before, growth = (dumps.fleet(HOSTS, RAILS, seed, QUEUES) for seed in (1, 2))
        dumps.change(growth["gpu317", 5], tx_prio3_pause=9_000_000)
        dumps.write_tree(folder / "before", before)
        dumps.write_tree(folder / "after", dumps.added(before, growth))
        self.lines = sum(1 + len(link) + len(transport) for link, transport in before.values()) * 2
        return folder

    def ours(self) -> float:
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        seconds = program_seconds(["sh", "-c", NAMES_THE_ODD_NIC, BIN / "anytest", self.folder,
                                   self.folder / "run"])
        return self.lines / seconds

    def awk(self) -> float:
        seconds = program_seconds(["sh", "-c", SUM, self.folder])
        return self.lines / seconds


def rows(stack: ExitStack) -> Dict[str, Row]:
    fleet = Fleet(stack)
    return {"triage": Row(fleet.ours, fleet.awk, "awk adding up the same lines", 3)}

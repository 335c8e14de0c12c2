"""Drives the built programs as a user does."""
import json
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import h5py

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
BIN = BUILD / "bin"
TOOLS = BUILD / "tests" / "tools"
TIMEOUT = 300  # only so that a hang ends

SENT, RECEIVED, VERBS, BIN_KIND, PAUSE, CLOCK, GAP = range(1, 8)
REVERSE, ACK_REQ, ICRC_GOOD, ICRC_BAD, DROPPED, INJECTED, STAMPED = (1 << n for n in range(7))
POSTED, COMPLETED, RECEIVE_COMPLETED = 1, 2, 3
ACK, CNP = 0x11, 0x81


def anytest(*args, status=None, **options):
    """Runs `anytest ARGS`; with `status`, insists on that exit status."""
    done = subprocess.run([BIN / "anytest", *map(str, args)], capture_output=True, text=True,
                          **{"timeout": TIMEOUT, **options})
    if status is not None:
        assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def set_flags(sets):
    return [word for key, value in (sets or {}).items() for word in ("--set", f"{key}={value}")]


def wait_for(condition, what="the condition", timeout=TIMEOUT, pause=0.01):
    """`what` names it in a failure, and may be a function that gives the text."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"timed out: {what() if callable(what) else what}"
        time.sleep(pause)


@dataclass
class Run:
    """A run folder, and the command that made it."""
    folder: Path
    done: subprocess.CompletedProcess = None

    @property
    def result(self):
        return json.loads((self.folder / "result.json").read_text())

    @property
    def finding_keys(self):
        return [finding["key"] for finding in self.result["findings"]]

    @property
    def charts(self):
        page = (self.folder / "report.html").read_text()
        return json.loads(re.search(r'application/json">(.*?)</script>', page, re.S)[1])["charts"]

    def chart_of(self, key):
        """The chart of that finding, which must have something to draw."""
        [chart] = [chart for chart in self.charts if chart.get("finding") == key]
        points = [point for curve in chart["curves"] if curve["style"] != "fit"
                  for point in curve["points"] if None not in point]
        assert len({x for x, _ in points}) > 1, f"nothing is drawn in {chart['title']}"
        return chart

    def value(self, key):
        return self.result["measured"][key]["value"]

    def records(self, stream):
        with h5py.File(self.folder / "streams" / f"{stream}.h5", "r") as file:
            return file["records"][:]

    def trials(self):
        with h5py.File(self.folder / "trace.h5", "r") as file:
            return [json.loads(text) for text in file["trials"][:]]

    def counter(self, name, trial=0):
        return sum(stage["counters"].get(name, 0)
                   for host in self.trials()[trial]["hosts"] for stage in host["stages"])


def run_into(folder, *words, sets=None, **options):
    """Any command that takes -o, into `folder`."""
    return Run(Path(folder), anytest(*words, *set_flags(sets), "-o", folder, **options))


def run(folder, scenario, sets=None, testbed=None, status=0):
    """`anytest run SCENARIO` into `folder`."""
    where = ["--testbed", testbed] if testbed else []
    return run_into(folder, "run", scenario, *where, sets=sets, status=status)

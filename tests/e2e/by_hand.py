"""A pipeline started stage by stage with scripts/launch-stage, and driven through its socket."""
import itertools
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Dict, Optional, Sequence

import h5py

from harness import BUILD, ROOT, TIMEOUT, Run, set_flags, wait_for

Message = Dict[str, Any]
NUMBERS = itertools.count()


class Pipeline:
    """`cores` pins stages by name; `logger` is a program to run in the logger's place."""

    def __init__(self, folder: Path, testbed: str = "model", sets: Optional[Message] = None,
                 stages: Sequence[str] = ("tx", "rx", "verbs", "logger"),
                 cores: Optional[Dict[str, int]] = None, logger: Optional[Path] = None) -> None:
        self.folder, self.testbed, self.cores = folder, testbed, cores or {}
        self.name = f"hand-{os.getpid()}-{next(NUMBERS)}"
        self.runtime = tempfile.TemporaryDirectory(dir="/tmp")  # short enough for a socket
        self.processes: Dict[str, subprocess.Popen] = {}
        self.link = socket.socket(socket.AF_UNIX)
        self.trials = 0
        try:
            primary = self.launch("primary", "--testbed", testbed, *set_flags(sets),
                                  "--streams", str(folder / "streams"))
            assert primary.stdout and primary.stdout.readline() == "ready\n"
            self.link.settimeout(TIMEOUT)
            self.link.connect(f"{self.runtime.name}/dpdk/anytest-{self.name}/control")
            self.answers = self.link.makefile()
            for stage in stages:
                self.launch(stage, program=logger if stage == "logger" else None)
            wait_for(self.ready)
        except BaseException:
            self.close()
            raise

    def launch(self, stage: str, *words: str, program: Optional[Path] = None) -> subprocess.Popen:
        command = [str(program)] if program else [str(ROOT / "scripts" / "launch-stage"), stage]
        if stage in self.cores:
            command = ["taskset", "-c", str(self.cores[stage]), *command]
        self.processes[stage] = subprocess.Popen(
            [*command, "--name", self.name, *words], stdout=subprocess.PIPE, text=True,
            env={**os.environ, "BUILD": str(BUILD), "RUNTIME_DIRECTORY": self.runtime.name})
        return self.processes[stage]

    def ready(self) -> bool:
        assert all(process.poll() is None for process in self.processes.values())
        return all(stage["state"] == "ready" for stage in self.ask("status")["stages"])

    def ask(self, op: str, **fields: Any) -> Message:
        self.link.sendall(json.dumps({"op": op, **fields}).encode() + b"\n")
        answer: Message = json.loads(self.answers.readline())
        assert answer["ok"], answer["error"]
        return answer

    def arm(self, scenario: str, testbed_extra: str = "", testbed: str = "") -> None:
        testbed = testbed or (ROOT / "conf" / "testbeds" / f"{self.testbed}.cfg").read_text()
        testbed += testbed_extra
        ends = self.ask("load", trial=self.trials, scenario=scenario, testbed=testbed)["ends"]
        self.trials += 1
        self.ask("connect", ends=ends)
        self.ask("arm")

    def run(self, pause: float = 0.005) -> "Trial":
        self.ask("run")
        wait_for(lambda: self.ask("status")["done"], pause=pause)
        return Trial(self.folder, self.ask("drain"))

    def trial(self, scenario: str, testbed_extra: str = "") -> "Trial":
        self.arm(scenario, testbed_extra)
        return self.run()

    def close(self) -> None:
        """The primary takes its stages with it."""
        for process in list(self.processes.values())[:1]:
            process.terminate()
        for process in self.processes.values():
            process.communicate(timeout=TIMEOUT)
        self.link.close()
        self.runtime.cleanup()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


class Trial:
    """One trial's records, with times counted from its start, and its counters."""

    def __init__(self, folder: Path, host: Message) -> None:
        self.folder, self.host = folder, host

    @classmethod
    def of(cls, run: Run) -> "Trial":
        return cls(run.folder, run.trials()[0]["hosts"][0])

    def records(self, stage: str) -> Any:
        name = f"{self.host['name']}-{stage}"
        stream, = (stream for stream in self.host["streams"] if stream["name"] == name)
        with h5py.File(self.folder / "streams" / f"{name}.h5", "r") as file:
            rows = file["records"][stream["first_row"]:stream["end_row"]]
        rows = rows.astype([(field, "i8") for field in rows.dtype.names])
        rows["time_ns"] -= self.host["start_ns"]
        return rows

    def counter(self, name: str, stage: Optional[str] = None) -> int:
        return sum(each["counters"].get(name, 0) for each in self.host["stages"]
                   if stage in (None, each["name"]))

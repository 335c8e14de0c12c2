"""A command that goes on in the background, and all that it has put on the machine."""
import contextlib
import glob
import json
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import h5py

from harness import BIN, TIMEOUT, Run, set_flags, wait_for

SCENARIO = "np/cnp-line-rate"
ENDLESS = {"duration": "1h", "flows.rate": "100Mbps"}
STOP_S = 5
CLEAR_UP_S = TIMEOUT / 5
MARK = "ANYTEST_TEST_RUN"


class Going:
    """A run in the background. Its processes are known by a mark in their environment."""

    def __init__(self, folder, sets, testbed="model", program=BIN / "anytest",
                 words=("run", SCENARIO), **options):
        self.name = f"test-{uuid.uuid4().hex[:12]}"
        self.run = Run(folder / "out")
        self.scratch = folder / "tmp"
        self.scratch.mkdir()
        self.process = subprocess.Popen(
            [program, *words, "--testbed", testbed, *set_flags(sets), "-o", self.run.folder,
             *([] if words[0] == "doctor" else ["--name", self.name])],
            env={**os.environ, MARK: self.name, "TMPDIR": str(self.scratch)},
            start_new_session=True, text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options})

    def processes(self):
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"{MARK}={self.name}".encode() in (entry / "environ").read_bytes():
                    words = (entry / "cmdline").read_text().split("\0")
                    found[int(entry.name)] = " ".join([Path(words[0]).name, *words[1:2]])
        return found

    def pid(self, program):
        [pid] = [pid for pid, words in self.processes().items() if words.startswith(program)]
        return pid

    def files(self):
        mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()
                  if line.split()[2] == "hugetlbfs"]
        bases = [os.environ.get("RUNTIME_DIRECTORY"), os.environ.get("XDG_RUNTIME_DIR"),
                 "/var/run", "/tmp"]
        places = [(mount, "") for mount in mounts] + [(base, "dpdk/") for base in bases if base]
        return [path for folder, below in places for own in ("", "anytest-[0-9]*/")
                for path in glob.glob(f"{folder}/{own}{below}anytest-{self.name}*")]

    def leftovers(self):
        return [*self.processes().values(), *self.files(), *self.scratch.iterdir()]

    def is_sending(self):
        assert self.process.poll() is None, self.process.communicate()
        with contextlib.suppress(OSError):
            streams = self.run.folder.glob("streams/*tx0.h5")
            return self.run.trials() and any(len(self.run.records(path.stem)) for path in streams)

    def await_traffic(self):
        wait_for(self.is_sending, "no traffic")
        assert self.files()
        return self

    def finish(self, *statuses):
        """Waits for the orchestrator, which must have tidied up by then. Returns its errors."""
        output, errors = self.process.communicate(timeout=TIMEOUT)
        self.ended = time.monotonic()
        assert self.process.returncode in statuses, f"{output}\n{errors}"
        assert not self.leftovers()
        return errors

    def stop(self, sent, *statuses):
        """Signals the orchestrator alone, and insists on a prompt and tidy end."""
        begun = time.monotonic()
        self.process.send_signal(sent)
        errors = self.finish(*statuses)
        assert self.ended - begun < STOP_S, errors
        return errors

    def await_tidy(self):
        wait_for(lambda: not self.leftovers(), self.leftovers, CLEAR_UP_S)

    def about(self):
        with h5py.File(self.run.folder / "trace.h5", "r") as file:
            return json.loads(file["run"][()])


@contextlib.contextmanager
def starter(folder):
    """Yields a function that makes a Going, and kills whatever a failed test leaves of it."""
    started = []

    def start_one(sets, **options):
        started.append(Going(folder, sets, **options))
        return started[-1]

    yield start_one
    for going in started:
        for pid in going.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        going.process.wait()

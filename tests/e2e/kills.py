"""Kills stages of real runs, and checks each run against one that nobody touched.

    kills.py [--kills N] [--seed S]
"""
import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

import h5py
import numpy as np

from harness import BIN, GAP, STAMPED, TIMEOUT, Run, anytest, run, set_flags
from tree import Tree

GAP_RESTART = 2
PATIENT = {"tester.restarts": 1000, "tester.reruns": 1000}
# Small rings wrap often, and fill while the logger is away.
CASES = [
    ("np/cnp-line-rate", {"duration": "15ms", "tester.ring_records": 4096}),
    ("rp/no-cnp", {"tester.ring_records": 1024}),
    ("np/cnp-line-rate", {"duration": "10ms", "flows.senders": 4, "tester.lanes": 2,
                          "tester.tx_threads": 2}),
    ("cp/sender-shares", {"tester.ring_records": 16384}),
]
LOGGER_CALLS = [("true", "pwrite64"), ("true", "io_uring_enter"), ("true", "ftruncate"),
                ("true", "renameat2"), ("false", "pwrite64")]
LOCK_HELD = "one of DPDK's locks held"


class Victim:
    """`anytest run` in the background."""

    def __init__(self, folder, scenario, sets, testbed="model", program=BIN / "anytest"):
        self.name = f"kills-{uuid.uuid4().hex[:12]}"
        self.run = Run(Path(folder))
        self.watcher = None
        self.process = subprocess.Popen(
            [program, "run", scenario, "--testbed", testbed, *set_flags(sets), "--name", self.name,
             "-o", folder], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in filter(None, [self.watcher, self.process]):
            process.kill()
            process.wait()

    def stages(self):
        done = anytest("stage", "list", "--name", self.name, "--json")
        return {stage["name"]: stage for stage in json.loads(done.stdout or "[]")}

    def ready_pids(self):
        return {name: stage["pid"] for name, stage in self.stages().items()
                if stage["state"] == "ready" and name != "primary"}

    def all_pids(self):
        """Stages that are still attaching too: the children of the primary's parent."""
        found = {}
        with contextlib.suppress(OSError, ValueError):
            host, = children_of(self.process.pid)
            for pid in children_of(host)[1:]:
                words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
                if self.name in words:
                    found[Path(words[0]).name[len("anytest-"):] + "".join(words[4:5])] = pid
        return found

    def until(self, condition):
        """Waits for the condition; false if the run ends first."""
        deadline = time.monotonic() + TIMEOUT
        while self.process.poll() is None:
            with contextlib.suppress(OSError, KeyError):
                if condition():
                    return True
            assert time.monotonic() < deadline, "the run hangs"
            time.sleep(0.005)
        return False

    def is_sending(self):
        """The latest attempt has begun, and has records in a file."""
        trial = self.run.trials()[-1] if self.run.trials() else {"complete": True}
        return not trial["complete"] and any(
            count_rows(self.run, stream["name"]) > stream["first_row"] + 1
            for stream in trial["hosts"][0]["streams"])

    def watch(self):
        if not self.watcher or self.watcher.poll() is not None:
            self.watcher = subprocess.Popen(
                [BIN / "anytest", "watch", "--name", self.name, "--json"],
                stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return self.watcher.pid

    def finish(self):
        output, errors = self.process.communicate(timeout=TIMEOUT)
        self.run.done = subprocess.CompletedProcess([], self.process.returncode, output, errors)
        assert not list(Path("/dev/hugepages").glob(f"anytest-{self.name}*"))
        return self.run


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def kill(pid, number=signal.SIGKILL):
    """False if the process had ended by itself."""
    try:
        if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
            return False
        os.kill(pid, number)
    except OSError:
        return False
    return True


def count_rows(folder, stream):
    with h5py.File(folder.folder / "streams" / f"{stream}.h5", "r") as file:
        return len(file["records"])


def rows_of(whole, host, stream):
    """An attempt's records, timed from its start. Stamps and clock records hold times too."""
    rows = whole[stream["first_row"]:stream["end_row"]].copy()
    rows["time_ns"] -= np.uint64(host["start_ns"])
    rows["aux"][rows["flags"] & STAMPED != 0] -= np.uint64(host["start_ns"])
    if stream["name"].endswith("-primary"):
        rows["aux"] = 0
    return rows


def is_gap(rows):
    return (rows["kind"] == GAP) & (rows["opcode"] == GAP_RESTART)


def check_files_open(killed):
    for path in [killed.folder / "trace.h5", *killed.folder.glob("streams/*.h5")]:
        with h5py.File(path, "r") as file:
            assert file.attrs["format"] == 1
            if "records" in file:
                assert (np.diff(file["records"]["time_ns"].astype("i8")) >= 0).all(), path


def check_voided(name, rows, wanted):
    """What a void attempt recorded is how the untouched run begins, up to the stop."""
    rows = rows[~is_gap(rows)]
    same = rows[:len(wanted)] == wanted[:len(rows)]
    tail = rows[len(same) if same.all() else same.argmin():]
    # Once a stage is gone, the others end the model's last window without it.
    assert not len(tail) or int(tail["time_ns"][-1]) - int(tail["time_ns"][0]) <= 100_000, name
    assert len(np.unique(tail)) == len(tail), name


def check_stream(killed, reference, index):
    """The stream is its attempts' rows end to end, with nothing between them but gap records."""
    trial, = killed.trials()
    wanted_host, = reference.trials()[0]["hosts"]
    name = wanted_host["streams"][index]["name"]
    wanted = rows_of(reference.records(name), wanted_host, wanted_host["streams"][index])
    whole, end = killed.records(name), 0
    for attempt in [*trial.get("voided", []), trial]:
        host, = attempt["hosts"]
        stream = host["streams"][index]
        assert end <= stream["first_row"] and is_gap(whole[end:stream["first_row"]]).all(), name
        end = stream["end_row"]
        assert end <= len(whole), name
        rows = rows_of(whole, host, stream)
        if "disturbed" in attempt:
            check_voided(name, rows, wanted)
        else:
            assert np.array_equal(rows, wanted), name
        if name in attempt.get("disturbed", []):
            assert any(is_gap(killed.records(each)[:]).any()
                       for each in (name, f"{host['name']}-primary")), name
    assert is_gap(whole[end:]).all(), name


def check(killed, reference):
    """Returns how many attempts were void, and how many mbufs were reclaimed."""
    assert killed.done.returncode == reference.done.returncode, killed.done.stderr
    check_files_open(killed)
    trial, = killed.trials()
    voided = trial.get("voided", [])
    assert trial["complete"] and "disturbed" not in trial
    assert all(attempt["disturbed"] for attempt in voided)
    assert not any(stage.get("restarts") for stage in trial["hosts"][0]["stages"]
                   if stage["name"] != "logger")
    for index in range(len(trial["hosts"][0]["streams"])):
        check_stream(killed, reference, index)
    mbufs = [attempt["hosts"][0]["mbufs"] for attempt in [*voided, trial]]
    assert mbufs[-1]["held"] == 0 and mbufs[-1]["free"] + mbufs[-1]["queued"] == mbufs[-1]["total"]
    for key in ("measured", "findings", "packets", "valid"):
        assert killed.result[key] == reference.result[key], key
    assert sum("is left out" in text for text in killed.result["warnings"]) == len(voided)
    return len(voided), sum(each["reclaimed"] for each in mbufs)


def assault(victim, chance, kills, attaching_too=False):
    """Returns the names of those that it killed."""
    hit = []
    victim.until(victim.is_sending)
    while len(hit) < kills and victim.process.poll() is None:
        pids = victim.all_pids() if attaching_too else victim.ready_pids()
        if pids:
            pids["watch"] = victim.watch()
            time.sleep(chance.uniform(0, 0.02))
            name = chance.choice(sorted(pids))
            if kill(pids[name]):
                hit.append(name)
        if chance.random() < 0.7:  # else the next comes in mid-recovery
            victim.until(victim.is_sending)
        time.sleep(chance.uniform(0, 0.05))
    return hit


def kill_logger_at(folder, call, number, scenario, sets):
    """A run whose first logger is killed as it makes that call; None if it makes fewer."""
    tree = Tree(folder, {"build/bin/anytest-logger": f"""
        [ -e "$0.once" ] && exec "{BIN}/anytest-logger" "$@"
        : >"$0.once"
        ASAN_OPTIONS=detect_leaks=0 exec strace -y -o "$0.calls" -e trace={call} \\
            -e inject={call}:signal=KILL:when={number} "{BIN}/anytest-logger" "$@" """})
    with Victim(folder / "out", scenario, sets, program=tree.bin / "anytest") as victim:
        killed = victim.finish()
    calls = (tree.bin / "anytest-logger.calls").read_text()
    return killed if "killed by SIGKILL" in calls else None


def check_logger_kill(killed, reference):
    assert check(killed, reference)[0] == 0
    assert killed.result["invariants"] == reference.result["invariants"]


def first_own_truncation(folder, scenario, sets):
    """DPDK sizes files of its own while it attaches, under the lock that a kill leaves held."""
    kill_logger_at(folder, "ftruncate", 9999, scenario, sets)
    calls = (folder / "tree/build/bin/anytest-logger.calls").read_text().splitlines()
    return next(number for number, line in enumerate(calls, 1) if "/streams/" in line)


def sweep_logger_calls(scratch, figures):
    scenario, sets = "np/cnp-line-rate", {"duration": "100us", "tester.ring_records": 1024}
    reference = run(scratch / "logger", scenario, sets)
    for uring, call in LOGGER_CALLS:
        first = first_own_truncation(scratch / call, scenario, sets) if call == "ftruncate" else 1
        for number in range(first, 1000):
            folder = scratch / f"{call}-{uring}-{number}"
            killed = kill_logger_at(folder, call, number, scenario,
                                    {**sets, "tester.io_uring": uring})
            if not killed:
                break
            check_logger_kill(killed, reference)
            figures[f"logger killed at {call}, io_uring {uring}"] += 1
            shutil.rmtree(folder)


def campaign(scratch, wanted, seed, figures):
    chance = random.Random(seed)
    references = [run(scratch / f"reference-{i}", *case) for i, case in enumerate(CASES)]
    while figures["kills"] < wanted:
        index = figures["runs"] % len(CASES)
        scenario, sets = CASES[index]
        with Victim(scratch / f"run-{figures['runs']}", scenario, {**sets, **PATIENT}) as victim:
            hit = assault(victim, chance, 10, attaching_too=True)
            killed = victim.finish()
        figures.update(f"kills of {name.rstrip('0123456789')}" for name in hit)
        figures.update(runs=1, kills=len(hit) - hit.count("watch"))
        if killed.done.returncode == 3 and LOCK_HELD in killed.done.stderr:
            check_files_open(killed)
            assert not killed.result["valid"]
            figures["runs ended by a lock of DPDK's, with a message"] += 1
        else:
            voided, reclaimed = check(killed, references[index])
            figures.update({"attempts made void": voided, "mbufs reclaimed": reclaimed})
        print(f"{scenario}: {' '.join(hit)}", flush=True)
        shutil.rmtree(killed.folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=250, help="of random stages, at least")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-logger-calls", action="store_true",
                        help="leave out the kill at each of the logger's write calls")
    options = parser.parse_args()
    scratch, figures = Path(tempfile.mkdtemp(prefix="anytest-kills-")), Counter()
    print(f"a run that fails a check stays in {scratch}", flush=True)
    campaign(scratch, options.kills, options.seed, figures)
    if not options.no_logger_calls:
        sweep_logger_calls(scratch, figures)
    shutil.rmtree(scratch)
    for name, count in sorted(figures.items()):
        print(f"{count:7} {name}")


if __name__ == "__main__":
    main()

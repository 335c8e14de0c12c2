"""make scan-faults: blind scans of the fleet model. `scan_faults.py [FIRST_SEED [KEY=VALUE]...]`"""
import collections
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BIN, set_flags

FAULTY, HEALTHY, MISSES_ALLOWED, ROUNDS_MAX = 30, 20, 1, 40
FIRST_SEED = 7000


def draw(seed, faulty, hosts=512, rails=8, leaf_hosts=32, spines=16):
    """The keys of a fleet with up to three faults, and those faults. A third are at the edge."""
    rng = random.Random(seed)
    faults = {}
    for _ in range(rng.randint(1, 3) if faulty else 0):
        leaf = f"leaf{rng.randint(1, hosts // leaf_hosts * rails)}"
        kind, at = rng.choice([("NIC", f"gpu{rng.randint(1, hosts):03} nic{rng.randrange(rails)}"),
                               ("leaf", leaf), ("link", f"{leaf} spine{rng.randint(1, spines)}")])
        edge = rng.random() < 1 / 3
        faults[at] = (kind, *rng.choice([
            ("rate", 0.7 if edge else round(rng.uniform(0.05, 0.7), 2)),
            ("loss", 0.005 if edge else round(0.005 * 20 ** rng.random(), 4))]))
    entries = ", ".join(f'{{ at = "{at}"; {key} = {value}; }}'
                        for at, (_, key, value) in faults.items())
    return {"model.faults": f"({entries})", "model.fleet.seed": seed,
            "model.rp.recovery": rng.choice(["go_back_n", "selective"]),
            "model.fleet.scatter": round(rng.uniform(0.005, 0.03), 3),
            "model.fleet.hiccups": round(rng.uniform(0, 0.03), 3)}, faults


def scan(sets):
    """Its result, wall seconds, its processes' CPU seconds and peak megabytes, and its own CPU."""
    with tempfile.TemporaryDirectory() as folder:
        begun = time.monotonic()
        child = subprocess.Popen([BIN / "anytest", "scan", "-o", folder, *set_flags(sets)],
                                 stdout=subprocess.DEVNULL)
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        ticks = Path(f"/proc/{child.pid}/stat").read_text().split()[13:15]
        usage = os.wait4(child.pid, 0)[2]
        took = time.monotonic() - begun
        return (json.loads((Path(folder) / "result.json").read_text()), took,
                usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024,
                sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"))


def main(first=FIRST_SEED, *words):
    more = dict(word.split("=", 1) for word in words)
    right, planted, named = collections.Counter(), collections.Counter(), collections.Counter()
    rounds, seconds = [], []
    for seed in range(int(first), int(first) + FAULTY + HEALTHY):
        faulty = seed - int(first) < FAULTY
        sets, faults = draw(seed, faulty)
        result, took, *_ = scan({**sets, **more})
        devices = sorted(finding["device"] for finding in result["findings"])
        good = devices == sorted(faults) and result["status"] == int(faulty)
        right[faulty] += good
        for at, (kind, key, _) in faults.items():
            planted[kind, key] += 1
            named[kind, key] += at in devices
        rounds.append(result["about"]["rounds"])
        seconds.append(took)
        if not good:
            print(f"seed {seed}: {faults} gave {devices}: {result['verdict']}")
    for kind in sorted(planted):
        print(f"{kind[0]:5}{kind[1]:5} {named[kind]} of {planted[kind]} named")
    print(f"{right[True]} of {FAULTY} faulty draws name all and only their faults; "
          f"{right[False]} of {HEALTHY} healthy ones are clean")
    print(f"{min(rounds)} to {max(rounds)} rounds; at most {max(seconds):.1f} s a scan")
    for hosts in () if words else (512, 5120, 16384):
        sets = {**draw(int(first), True)[0], "hosts.name": f"gpu[001-{hosts}]"}
        result, took, cpu, megabytes, own = scan(sets)
        print(f"{hosts} hosts: {result['about']['rounds']} rounds, {took:.1f} s, {cpu:.1f} CPU s, "
              f"{own:.2f} of them the orchestrator's, "
              f"{megabytes:.0f} MB in the largest process; {len(result['findings'])} named")
    return int(right[True] < FAULTY - MISSES_ALLOWED or right[False] < HEALTHY
               or max(rounds) > ROUNDS_MAX)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

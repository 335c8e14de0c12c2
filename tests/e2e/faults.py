"""Diagnoses model fabrics with one hidden fault, and healthy ones, and scores the findings.

No diagnosis is told the symptom, the role or the device.
"""
import argparse
import hashlib
import json
import math
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import blind
from harness import BIN, BUILD, ROOT, TIMEOUT, anytest, set_flags
from worlds import model_text

DEFAULTS = {
    "np.cnp_interval": 4e3, "np.nak_latency": 2e3, "rp.decrease_period": 4e3,
    "rp.alpha_half_life": 142e3, "rp.increase_period": 300e3, "rp.byte_reset": 2e6,
    "rp.ai_rate": 5e6, "rp.hai_rate": 50e6, "rp.min_rate": 100e6, "rp.nak_reaction": 3e3,
    "rp.ack_timeout": blind.DEFAULT_ACK_TIMEOUT_NS, "cp.rate": 100e9, "cp.buffer": 4e6,
    "cp.kmin": 150e3, "cp.kmax": 1500e3, "cp.pmax": 0.2,
}
OTHER_CHOICES = {
    "np.limiter_scope": ("source_ip", "port", "source_qpn"), "np.cnp_on_nak": ("true",),
    "rp.limiter_scope": ("dest_ip",), "cp.mark_point": ("enqueue",), "cp.scheduler": ("voq",),
}
OWN_RANGES = {"rp.first_cut": (0.8, 0.9, ""), "rp.ets_latency": (10e3, 100e3, "ns"),
              "np.cnp_capacity": (5e4, 1e6, "")}
KEYS = sorted({*DEFAULTS, *OTHER_CHOICES, *OWN_RANGES})

# A threshold can be found only above the QPs and senders that measuring the key takes.
SMALLEST_QPS = {"np.limiter_scope": 4, "np.cnp_capacity": 8, "np.nak_latency": 2,
                "rp.limiter_scope": 3, "rp.nak_reaction": 2, "rp.ets_latency": 2,
                "cp": 2, "cp.scheduler": 3}
SMALLEST_SENDERS = {"np.limiter_scope": 2, "cp": 2, "cp.scheduler": 3}
SENDER_NICS = 3


def log_uniform(dice, low, high):
    return math.exp(dice.uniform(math.log(low), math.log(high)))


def spelt(value, unit):
    return f"{value:.4f}" if value < 1 else f"{round(value)}{unit}"


def faulty_value(dice, key):
    if key in OTHER_CHOICES:
        return dice.choice(OTHER_CHOICES[key])
    if key in OWN_RANGES:
        low, high, unit = OWN_RANGES[key]
        return spelt(log_uniform(dice, low, high), unit)
    low, high, _, unit = blind.FIGURES[key]
    while True:
        value = DEFAULTS[key] * log_uniform(dice, 2, 4) ** dice.choice((-1, 1))
        cp = DEFAULTS | {key: value}
        if low <= value <= high and 2 * cp["cp.kmin"] <= cp["cp.kmax"] <= 0.8 * cp["cp.buffer"]:
            return spelt(value, unit)


def hiding_place(dice, key):
    what = dice.choice(("qps", "qps", "senders", "mtu"))
    if what == "qps":
        least = SMALLEST_QPS.get(key, SMALLEST_QPS.get(key[:2], 1)) + 1
        return what, round(log_uniform(dice, least, 256))
    if what == "senders":
        least = SMALLEST_SENDERS.get(key, SMALLEST_SENDERS.get(key[:2], 1)) + 1
        return what, dice.randint(least, SENDER_NICS if key.startswith("rp") else 8)
    return what, dice.choice((512, 1024, 2048, 4096))


@dataclass
class Device:
    name: str
    role: str
    sets: dict
    key: str = None  # the fault
    trigger: dict = field(default_factory=dict)


def faulty(seed):
    dice = random.Random(f"fault {seed}")
    key = dice.choice(KEYS)
    sets = {"seed": seed, "model.noise": "200ns", "model.fault.key": key,
            "model.fault.value": faulty_value(dice, key)}
    trigger = {}
    if seed % 2:
        what, threshold = hiding_place(dice, key)
        sets["model.fault.when"] = f"{what} >= {threshold}"
        trigger = {what: {"at_least": threshold}}
    return Device(f"faulty-{seed}", key[:2], sets, key, trigger)


def healthy(seed):
    model = blind.model_sets(blind.draw(1000 + seed))
    declared = {key.replace("model.", "declared."): value for key, value in model.items()}
    return Device(f"healthy-{seed}", blind.ROLES[seed % 3],
                  model | declared | {"seed": seed, "model.noise": "200ns"})


def complaints(device, result, role=None):
    """Every way in which the diagnosis falls short. With `role`, it tested no other."""
    findings = result["findings"]
    said = [(finding["key"], finding["trigger"]) for finding in findings]
    if not device.key:
        unsettled = [key for row in result["coverage"] if role in (None, row["role"])
                     for key in row["not_determined"]]
        return [f"accused: {said}"] * bool(findings) + [f"open: {unsettled}"] * bool(unsettled)
    if not findings or (findings[0]["role"], findings[0]["key"]) != (device.role, device.key):
        return [f"wrong: {said}"]
    return ([f"other role: {said}"] * any(f["role"] != device.role for f in findings)
            + [f"trigger: {said}"] * (findings[0]["trigger"] != device.trigger))


def diagnose(device, folder, role=None):
    """Returns the complaints and the exit status, and keeps the folder only if it complains."""
    shutil.rmtree(folder, ignore_errors=True)
    done = anytest("diagnose", "--testbed", "-", *(["--role", role] if role else []),
                   *set_flags(device.sets), "-o", folder, input=model_text(SENDER_NICS),
                   timeout=10 * TIMEOUT)
    if not (folder / "result.json").exists():
        return [f"failed: {done.stderr[-500:]}"], done.returncode
    found = complaints(device, json.loads((folder / "result.json").read_text()), role)
    if not found:
        shutil.rmtree(folder)
    return found, done.returncode


def build_identity():
    """A digest of all that a score depends on: the programs, their files and this campaign."""
    digest = hashlib.sha256()
    here = Path(__file__).parent
    for path in sorted([*BIN.iterdir(), *(ROOT / "conf").rglob("*.cfg"),
                        *(here / f"{name}.py" for name in ("faults", "blind", "worlds"))]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def print_table(rows):
    def having(group, word):
        return sum(any(text.startswith(word) for text in row["complaints"]) for row in group)

    print("\n| Fabrics | Runs | Exit 0 | Exit 1 | Exit 3 | Wrong or no key | Another role named "
          "| Wrong trigger | Accused | A parameter open | Failed |\n" + "|---" * 11 + "|")
    for title, group in (
            ("One fault, always there", [r for r in rows if r["key"] and not r["trigger"]]),
            ("One fault, behind a trigger", [r for r in rows if r["trigger"]]),
            ("As declared", [r for r in rows if not r["key"]])):
        counts = [len(group), *(sum(row["status"] == n for row in group) for n in (0, 1, 3)),
                  *(having(group, word)
                    for word in ("wrong", "other role", "trigger", "accused", "open", "failed"))]
        print(f"| {title} | " + " | ".join(map(str, counts)) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="1..40", metavar="FROM..TO")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--folder", type=Path, default=BUILD / "faults",
                        help="scores, from which one build resumes, and the runs that fell short")
    options = parser.parse_args()
    first, _, last = options.seeds.partition("..")
    options.folder.mkdir(parents=True, exist_ok=True)
    build = build_identity()

    def score(device):
        record = options.folder / f"{device.name}.json"
        row = json.loads(record.read_text()) if record.exists() else {}
        if row.get("build") != build:
            began = time.monotonic()
            found, status = diagnose(device, options.folder / device.name)
            row = vars(device) | {"build": build, "complaints": found, "status": status}
            record.with_suffix(".new").write_text(json.dumps(row))
            record.with_suffix(".new").replace(record)
            print(f"{device.name} {device.key or ''} {device.trigger or ''} "
                  f"{time.monotonic() - began:.0f} s: {'; '.join(found) or 'right'}", flush=True)
        return row

    jobs = [make(seed) for seed in range(int(first), int(last or first) + 1)
            for make in (faulty, healthy)]
    with ThreadPoolExecutor(options.jobs) as pool:
        rows = list(pool.map(score, jobs))
    if build_identity() != build:
        raise SystemExit("The programs changed during the campaign; run it again.")
    print_table(rows)
    return int(any(row["complaints"] for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())

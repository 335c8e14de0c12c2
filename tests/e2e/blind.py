"""Fingerprints model devices drawn at random, and scores the results against the truth."""
import argparse
import json
import random
import resource
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import anytest, set_flags
from worlds import QP_TIMEOUT_NS, log_uniform

ROLES = ("np", "rp", "cp")
PACKET_NS = 88.5  # MTU 1024 at 100 Gb/s


def around(default):
    return default / 4, default * 4


# key: (lowest, highest, tolerance, unit)
FIGURES = {
    "np.cnp_interval": (*around(4e3), 0.05, "ns"),
    "np.nak_latency": (*around(2e3), 0.05, "ns"),
    "rp.first_cut": (0.5, 0.9, 0.05, ""),
    "rp.decrease_period": (*around(4e3), 0.05, "ns"),
    "rp.alpha_half_life": (*around(142e3), 0.10, "ns"),
    "rp.increase_period": (*around(300e3), 0.05, "ns"),
    "rp.byte_reset": (*around(2e6), 0.05, "B"),
    "rp.ai_rate": (*around(5e6), 0.10, "bps"),
    "rp.hai_rate": (*around(50e6), 0.10, "bps"),
    "rp.min_rate": (*around(100e6), 0.05, "bps"),
    "rp.nak_reaction": (*around(3e3), 0.05, "ns"),
    "rp.ack_timeout": (*around(QP_TIMEOUT_NS), 0.05, "ns"),
    "cp.rate": (25e9, 100e9, 0.05, "bps"),
    "cp.buffer": (*around(4e6), 0.05, "B"),
    "cp.kmin": (*around(150e3), 0.10, "B"),
    "cp.kmax": (*around(1500e3), 0.05, "B"),
    "cp.pmax": (0.05, 0.8, 0.10, ""),
    "np.cnp_capacity": (5e4, 1e6, 0.05, ""),
    "rp.ets_latency": (10e3, 100e3, 0.05, "ns"),
}
# Most devices have neither flaw. A cap can show only where each QP has a limiter of its own.
FLAWS = ("np.cnp_capacity", "rp.ets_latency")
CHOICES = {
    "np.limiter_scope": ("qp", "source_ip", "port", "source_qpn"),
    "np.cnp_on_nak": (False, True),
    "rp.limiter_scope": ("qp", "dest_ip"),
    "cp.mark_point": ("enqueue", "dequeue"),
    "cp.scheduler": ("fifo", "voq"),
}
# Of DCQCN: what sets each, and the parameters that it lacks.
VARIANTS = {
    "connectx": ({}, ()),
    "clamp": ({}, ()),
    "no-bytes": ({"model.rp.byte_reset": "off"}, ("rp.byte_reset", "rp.hai_rate")),
    "ns3": ({"model.dcqcn": "ns3"}, ("rp.byte_reset",)),
    "sigcomm15": ({"model.dcqcn": "sigcomm15"}, ("rp.decrease_period",)),
}


def draw_figure(dice, key):
    low, high, _, unit = FIGURES[key]
    value = log_uniform(dice, low, high)
    return round(value) if unit else round(value, 4)


def draw(seed):
    """A device's true parameters, in the units of result.json."""
    dice = random.Random(seed)
    while True:
        truth = {}
        for key in FIGURES:
            if key not in FLAWS:
                truth[key] = draw_figure(dice, key)
        if 2 * truth["cp.kmin"] <= truth["cp.kmax"] <= 0.8 * truth["cp.buffer"]:
            break
    truth |= {key: dice.choice(options) for key, options in CHOICES.items()}
    capped, delayed = truth["np.limiter_scope"] == "qp", dice.random() < 0.3
    return truth | {key: round(draw_figure(dice, key)) if flawed else 0
                    for key, flawed in zip(FLAWS, (capped, delayed))}


def model_sets(truth):
    sets = {f"model.{key}": f"{value}{FIGURES[key][3]}" if key in FIGURES else str(value).lower()
            for key, value in truth.items()}
    return sets | ({"model.np.cnp_capacity": "unlimited"} if truth.get("np.cnp_capacity") == 0
                   else {})


@dataclass
class Score:
    key: str
    truth: object
    entry: dict
    reason: str

    @property
    def allowed(self):
        _, _, tolerance, unit = FIGURES[self.key]
        return max(tolerance * self.truth, PACKET_NS if unit == "ns" else 0)

    @property
    def error(self):
        return abs(self.entry["value"] - self.truth)

    @property
    def width(self):
        return self.entry["high"] - self.entry["low"]

    @property
    def covered(self):
        return bool(self.entry) and self.entry["low"] <= self.truth <= self.entry["high"]

    @property
    def fault(self):
        """What keeps it from counting as right, or None."""
        if not self.entry:
            return f"{self.key} is {self.truth} and was not measured: {self.reason}"
        if self.key not in FIGURES:
            wrong = self.entry["value"] != self.truth
        else:
            wrong = self.error > self.allowed or self.width > self.allowed
        return self.describe() if wrong else None

    def describe(self):
        shown = {name: self.entry[name] for name in ("value", "low", "high") if name in self.entry}
        return f"{self.key} is {self.truth} and was measured as {shown}"


def fingerprint(folder, seed, role=None, variant="connectx"):
    """Returns the Scores of one drawn device."""
    own, lacking = VARIANTS[variant]
    truth = draw(seed) | {"rp.clamp_target": variant in ("clamp", "sigcomm15")}
    sets = model_sets(truth) | own | {"model.noise": "200ns", "seed": seed}
    done = anytest("fingerprint", *(["--role", role] if role else []), *set_flags(sets),
                   "-o", folder)
    assert done.returncode in (0, 1), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    result = json.loads((Path(folder) / "result.json").read_text())
    measured = result["measured"]
    for key in lacking:
        assert key not in measured, f"{variant} has no {key}"
        del truth[key]
    if result["undetermined"].get("np.cnp_capacity", {}).get("at_highest_load"):
        measured["np.cnp_capacity"] = {"value": 0, "low": 0, "high": 0}  # no cap, as truth has it
    return [Score(key, value, measured.get(key),
                  result["undetermined"].get(key, {}).get("reason", "no reason given"))
            for key, value in truth.items() if not role or key.startswith(role)]


def print_table(scores):
    print("\n| Key | Tolerance | Right | Median error | Worst error | Widest interval "
          "| Intervals that hold the truth |\n|---|---|---|---|---|---|---|")
    for key in sorted({score.key for score in scores}, key=lambda k: (ROLES.index(k[:2]), k)):
        rows = [score for score in scores if score.key == key]
        seen = [score for score in rows if score.entry and score.truth]
        right = f"{sum(not score.fault for score in rows)} of {len(rows)}"
        if key not in FIGURES or not seen:
            print(f"| `{key}` | | {right} | | | | |")
            continue
        errors = [score.error / score.truth for score in seen]
        print(f"| `{key}` | {FIGURES[key][2]:.0%} | {right} | {statistics.median(errors):.2%} "
              f"| {max(errors):.2%} | {max(score.width / score.truth for score in seen):.2%} "
              f"| {sum(score.covered for score in rows)} of {len(rows)} |")


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--role", choices=ROLES)
    parser.add_argument("--variant", choices=VARIANTS, default="connectx")
    parser.add_argument("--seeds", default="1..30", metavar="FROM..TO")
    parser.add_argument("--keep", metavar="DIR", help="keep the run folders here")
    options = parser.parse_args()
    first, _, last = options.seeds.partition("..")
    scores, seconds = [], []
    for seed in range(int(first), int(last or first) + 1):
        with tempfile.TemporaryDirectory() as scratch:
            began, spent = time.monotonic(), cpu_seconds()
            device = fingerprint(Path(options.keep or scratch) / str(seed), seed, options.role,
                                 options.variant)
            seconds.append(time.monotonic() - began)
        print(f"seed {seed}: {seconds[-1]:.1f} s, {cpu_seconds() - spent:.1f} s of CPU", flush=True)
        for score in device:
            if score.fault:
                print(f"  MISS {score.fault}")
            elif score.key in FIGURES and not score.covered:
                print(f"  outside its interval: {score.describe()}")
        scores += device
    print_table(scores)
    figures = [score for score in scores if score.key in FIGURES]
    coverage = sum(score.covered for score in figures) / len(figures)
    print(f"\n{coverage:.1%} of {len(figures)} intervals hold the truth. A device took "
          f"{statistics.median(seconds):.0f} s at the median and {max(seconds):.0f} s at most.")
    return int(coverage < 0.9 or any(score.fault for score in scores))


if __name__ == "__main__":
    raise SystemExit(main())

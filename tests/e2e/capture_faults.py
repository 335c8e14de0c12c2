"""Takes captures from random worlds, spoils them as real captures are, and scores their analysis.

Each world runs as it is, and with one fault. Whether a fault shows, and whether a fabric is
at ease, is read from the undisturbed frames by tapped.py. The analyzer is told nothing.
"""
import hashlib
import json
import random
import shutil
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

import campaign
import harness
import worlds
from campaign import count
from tapped import Tap, Truth
from worlds import Fault, log_uniform

PACKETS = 25_000  # that the receiver's link could carry in one run
ACK_TIMEOUT = 8  # about 1 ms
NEAR = 0.1
VIEWS = ("sender", "sender", "receiver", "receiver", "two files", "merged")


@dataclass(frozen=True)
class Kind:
    """A kind of fault. `shows` takes a tap's Truth and whether that is the sender's, and returns
    the findings that name the fault, if it shows there."""
    role: str  # of the device that has it
    make: object
    shows: object
    senders: tuple = (1, 2, 3)
    qps: tuple = (1, 1, 2, 4, 16)  # of each sender; with many, marks are slow to end a queue
    lookalike: object = None  # makes a healthy world; what shows there too does not show the fault


def changed(world, **fabric):
    return replace(world, fabric=world.fabric | {f"model.switch.{key}": str(value).lower()
                                                 for key, value in fabric.items()})


def lossless(world):
    buffer = 10 * (world.truth["cp.xoff"] + world.truth["cp.headroom"])
    return replace(changed(world, pfc=True), truth=world.truth | {"cp.buffer": buffer})


def having(world, key, value):
    return replace(world, fault=Fault(key, value))


def unmarked(world):
    return replace(world, truth=world.truth | dict.fromkeys(("cp.kmin", "cp.kmax"),
                                                            world.truth["cp.buffer"]))


def in_order_only(world, dice):
    return replace(changed(world, paths=dice.choice((2, 4, 8)), spray=True),
                   truth=world.truth | {"np.reorder_window": 0, "rp.recovery": "go_back_n"})


def with_mild_dcqcn(world):
    return replace(world, fault=None, fabric=world.fabric | {"model.dcqcn": "connectx"},
                   truth=world.truth | {"rp.controller": "dcqcn", "rp.first_cut": 0.9,
                                        "rp.decrease_period": 16e3, "rp.alpha_half_life": 600e3,
                                        "rp.increase_period": 55e3, "rp.clamp_target": False})


def loses(truth):
    return truth.naks >= 5 and truth.repeated >= 5


KINDS = {
    "bad link": Kind(
        "path", lambda world, dice: changed(world, loss=f"{log_uniform(dice, 1e-3, 2e-2):.4f}"),
        lambda truth, _: loses(truth) and {"path.loss"}),
    "spraying to a receiver that needs order": Kind(
        "path", in_order_only, lambda truth, _: loses(truth) and {"path.reordering"}),
    "slow receiver": Kind(
        "np", lambda world, dice: having(lossless(world), "np.drain_rate",
                                         world.link_bps / log_uniform(dice, 2, 4)),
        lambda truth, _: truth.paused_by_nic >= 0.1 and {"np.backpressure"}, qps=(2, 16, 32)),
    "switch never marks": Kind(
        "cp", lambda world, _: unmarked(world),
        lambda truth, _: ((truth.paused_by_switch >= 0.1 or loses(truth)) and not truth.cnps
                          and {"cp.marking", "path.paused", "path.loss"}), (2, 3)),
    "too little headroom": Kind(
        "cp", lambda world, dice: having(lossless(world), "cp.headroom",
                                         worlds.faulty_value(dice, world, "cp.headroom")),
        lambda truth, at_sender: loses(truth) and (
            {"cp.headroom"} if at_sender else {"cp.headroom", "path.loss"}), (3,), (32,)),
    "sender ignores pauses": Kind(
        "rp", lambda world, _: having(lossless(world), "rp.heeds_pause", False),
        lambda truth, _: truth.sent_in_pause >= 50 and {"rp.heeds_pause"}, (3,), (32,)),
    "sender ignores CNPs": Kind(
        "rp", lambda world, _: having(world, "rp.controller", "none"),
        lambda truth, at_sender: (at_sender and truth.cnps >= 50 and truth.unpaused_share >= 0.9
                                  and {"rp.heeds_cnp"}), (2, 3), lookalike=with_mild_dcqcn),
    "another setting": Kind(None, lambda world, _: worlds.with_fault(world, hidden=0),
                            lambda truth, _: None),
}


def draw_load(dice, world, kind):
    mtu = 4096 if world.link_bps > 100e9 else dice.choice((1024, 4096))
    count = dice.choice(kind.senders)
    share = 100 * count if kind.role or dice.random() < 0.6 else dice.randrange(30, 80)
    return {"flows.senders": count, "flows.rate": f"{share}%", "mtu": mtu,
            "flows.qps": dice.choice(kind.qps), "flows.ack_timeout": ACK_TIMEOUT,
            "flows.message": dice.choice(("16KiB", "64KiB", "1MiB")),
            "flows.verb": dice.choice(("write", "write", "send")), "elastic": "false",
            "duration": f"{max(round(PACKETS * mtu * 8e6 / world.link_bps), 2000)}us"}


@cache
def model_identity():
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(harness.BIN.iterdir())
                                   if path.name != "anytest-analyze")).hexdigest()


def record(world, load, folder, any_build):
    """The frames at sender0 and at the receiver. They are kept while the model stays the same."""
    paths = [folder / f"{name}.pcap" for name in ("sender0", "receiver0")]
    sets, note = repr((world.sets(), load)), folder / "made-by"
    build = model_identity()
    if not note.exists() or not note.read_text().startswith(sets + ("" if any_build else build)):
        shutil.rmtree(folder, ignore_errors=True)
        done, _ = world.command("run", "e2e/incast", folder=folder / "run", declared=False,
                                sets=load | {"model.tap.nics": "sender0,receiver0",
                                             "model.tap.folder": folder, "model.tap.snap": 128,
                                             "tester.mode": "solo"})
        assert all(path.exists() for path in paths), f"{world}: {done.stderr}"
        shutil.rmtree(folder / "run")
        note.write_text(sets + build)
    return [Tap.read(path) for path in paths]


def spoil(dice, view, taps, folder):
    """Writes one capture. Returns its files, what was done to it, and the taps' true frames."""
    noise = np.random.default_rng(dice.getrandbits(32))
    chosen = {name for name, chance in (("late start", 0.4), ("microseconds", 0.35),
                                        ("96 bytes", 0.3), ("missed", 0.3), ("copied", 0.2))
              if dice.random() < chance and (name, view) != ("copied", "merged")}
    sides = {"sender": [0], "receiver": [1]}.get(view, [0, 1])
    late, true, spoilt = dice.uniform(0.1, 0.6) * ("late start" in chosen), {}, []
    for side in sides:
        tap = taps[side]
        start_ns = np.quantile(taps[0].time_ns, late * dice.uniform(0.9, 1.1)) if late else 0
        tap = true[side] = tap[tap.time_ns >= start_ns]
        if "missed" in chosen:
            tap = tap.missing(noise, log_uniform(dice, 1e-3, 0.05), dice.choice((1, 1, 8, 64)))
        if "copied" in chosen:
            tap = tap.merged(tap.retimed(tap.time_ns + dice.choice((0, 300, 900))))
        if spoilt:
            offset_ns = round(dice.choice((-1, 1)) * log_uniform(dice, 1e3, 1e9))
            tap = tap.retimed(tap.time_ns * (1 + dice.uniform(-50e-6, 50e-6)) + offset_ns)
        spoilt.append(tap)
    if view == "merged":
        spoilt = [spoilt[0].merged(spoilt[1])]
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{n}.pcap" for n in range(len(spoilt))]
    for path, tap in zip(paths, spoilt):
        tap.write(path, 96 if "96 bytes" in chosen else 128,
                  1000 if "microseconds" in chosen else 1)
    return paths, sorted(chosen), true


def wrong_figures(world, result):
    """Returns how many figures and bounds were given, and those that are wrong."""
    fault, truth = world.fault, world.truth | {"rp.ack_timeout": 4096 << ACK_TIMEOUT}
    if fault and not fault.device:
        world = replace(world, truth=world.truth | {fault.key: fault.value})
        truth[fault.key] = fault.value
    given = {key: figure for key, figure in (result["undetermined"] | result["measured"]).items()
             if key in truth and figure.keys() & {"value", "low", "high"}}

    def holds(figure, true):
        if isinstance(true, (str, bool)):
            return figure.get("value", true) == true
        low, high = figure.get("low", -np.inf), figure.get("high", np.inf)
        if "value" not in figure:
            return low * (1 - NEAR) <= true <= high * (1 + NEAR)
        return low <= true <= high or abs(figure["value"] - true) <= NEAR * true

    return len(given), [
        f"figure: {key} is {'absent' if key in world.lacks else truth[key]}, not "
        f"{[figure.get(name) for name in ('low', 'value', 'high')]}"
        for key, figure in given.items()
        if not (fault and fault.device and (fault.key == "rp.controller" or (
            fault.key == key and holds(figure, fault.value))))
        and (key in world.lacks or not holds(figure, truth[key]))]


def is_at_ease(truth):
    """A world with no fault may still overflow, pause, or hash two flows onto one path."""
    return (truth.naks <= 2 and (truth.repeated <= 0.005 * truth.packets or not truth.naks)
            and max(truth.paused_by_nic, truth.paused_by_switch) < 0.02 and truth.evenness > 0.6)


def score_capture(world, kind, paths, true):
    done = harness.anytest("analyze", *paths, "--json")
    if not done.stdout:
        return {"status": done.returncode, "complaints": [f"failed: {done.stderr.strip()}"]}
    result = json.loads(done.stdout)
    truths = {side: Truth.of(tap, world.link_bps, not side) for side, tap in true.items()}
    found = {finding["key"]: finding["role"] for finding in result["findings"]}
    guilty = kind and (kind.role or world.fault.key[:2])
    names = set().union(*(kind and kind.shows(truth, not side) or ()
                          for side, truth in truths.items()))
    healthy = not kind and all(map(is_at_ease, truths.values()))
    figures, complaints = wrong_figures(world, result)
    complaints += [f"accused: {key}" for key, role in found.items()
                   if role in ("np", "rp", "cp") and role != guilty]
    if names and not names & found.keys():
        complaints.append(f"unnamed: {sorted(names)}, but {result['verdict']}")
    if healthy and done.returncode:
        complaints.append(f"not clean: {result['verdict']}")
    return {"status": done.returncode, "healthy": healthy, "shows": bool(names),
            "figures": figures, "complaints": complaints}


def score_world(seed, faulty, folder, any_build=False):
    """Scores each capture of one run, and keeps those that fall short."""
    dice, world = random.Random(f"captures {seed} {faulty}"), worlds.draw(seed)
    name = list(KINDS)[seed % len(KINDS)] if faulty else None
    kind = KINDS.get(name)
    world = kind.make(world, dice) if kind else world
    load = draw_load(dice, world, kind or Kind(None, None, None))
    taps, rows = record(world, load, folder, any_build), []
    if kind and kind.lookalike:
        healthy = record(kind.lookalike(world), load, folder / "lookalike", any_build)[0]
        if kind.shows(Truth.of(healthy, world.link_bps, True), True):
            kind = replace(kind, shows=lambda *_: None)
    for number, view in enumerate(VIEWS):
        paths, disturbances, true = spoil(dice, view, taps, folder / str(number))
        row = score_capture(world, kind, paths, true)
        rows.append(row | {"kind": name, "view": view, "disturbances": disturbances,
                           "name": f"{folder.name}/{number}", "world": f"{world} {name or ''}"})
        if not row["complaints"]:
            shutil.rmtree(folder / str(number))
    return rows


def tally(rows):
    healthy = [row for row in rows if row.get("healthy")]
    showing = [row for row in rows if row.get("shows")]
    return {"Captures": len(rows), "Healthy device accused": count(rows, "accused"),
            "Healthy, exit 0": (len(healthy) - count(healthy, "not clean"), len(healthy)),
            "Faults named": (len(showing) - count(showing, "unnamed"), len(showing)),
            "Figures wrong": (sum(text.startswith("figure") for row in rows
                                  for text in row["complaints"]),
                              sum(row.get("figures", 0) for row in rows)),
            "Refused": count(rows, "failed")}


def print_table(rows):
    groups = {view: [row for row in rows if row["view"] == view] for view in VIEWS}
    for name in sorted({name for row in rows for name in row["disturbances"]}):
        groups[name] = [row for row in rows if name in row["disturbances"]]
    for kind in (None, *KINDS):
        groups[kind or "no fault"] = [row for row in rows if row["kind"] == kind]
    print("\n| | " + " | ".join(tally(rows)) + " |\n" + "|---" * (len(tally(rows)) + 1) + "|")
    for title, group in ({"all": rows} | groups).items():
        cells = [(f"{cell[0]} of {cell[1]}" if cell[1] else "") if isinstance(cell, tuple)
                 else str(cell) for cell in tally(group).values()]
        print(f"| {title} | " + " | ".join(cells) + " |")


def meets_goals(rows):
    totals = tally(rows)
    (clean, healthy), (named, showing) = totals["Healthy, exit 0"], totals["Faults named"]
    return (not any(count(rows, word) for word in ("accused", "figure", "failed"))
            and clean >= 0.95 * healthy and named >= 0.9 * showing)


def main():
    parser = campaign.parser(__doc__, "capture-faults", "9001..9088")
    parser.add_argument("--any-build", action="store_true",
                        help="to debug the analyzer: keep the frames of an earlier model too")
    options = parser.parse_args()
    run = campaign.Campaign(options)

    def score(seed):
        rows = []
        for faulty in False, True:
            name = f"{'faulty' if faulty else 'world'}-{seed}"
            rows += run.kept(name, lambda: score_world(seed, faulty, run.folder / name,
                                                       options.any_build))
        for row in rows:
            if row["complaints"]:
                print(f"{row['name']}, {row['view']} {row['disturbances']}, {row['world']}:",
                      "; ".join(row["complaints"]), flush=True)
        return rows

    rows = run.run(score)
    print_table(rows)
    return int(not meets_goals(rows))


if __name__ == "__main__":
    raise SystemExit(main())

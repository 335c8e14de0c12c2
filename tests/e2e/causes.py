"""Diagnoses random worlds with nothing declared: each as it is, and with a fault that does harm.

The NICs' other parameters are at their defaults. Each remedy is then set on the hidden device.
"""
import hashlib
import itertools
import json
import shutil
import statistics
from collections import Counter
from dataclasses import replace

import campaign
import worlds
from campaign import count
from harness import TIMEOUT

GRAVE = ("accused", "other role", "not mended", "failed")
INCAST = "e2e/incast"
REACH = {"qps": 64, "senders": worlds.SENDERS, "mtu": 4096}  # no load meets a higher trigger


def run_loads(world, folder, loads=worlds.LOADS):
    """The figures of each load. One suite saves starting the stages for each."""
    tests = (f'{{ scenario = "{load}"; set = '
             + json.dumps([f"{key}={value}" for key, value in (sets | {"alone": "true"}).items()])
             + "; }" for load, sets in loads.items())
    suite = folder.with_suffix(".cfg")
    suite.write_text(f'description = "loads"; tests = ({", ".join(tests)});')
    done, result = world.command("suite", suite, folder=folder, declared=False,
                                 sets={"tester.mode": "solo"})
    assert result, done.stderr
    shutil.rmtree(folder)
    suite.unlink()
    return {test["name"]: {key: figure["value"] for key, figure in test["measured"].items()}
            for test in result["tests"]}


def shown(figures, others=()):
    return sorted({key.removeprefix("symptom.") for load in figures.values() for key in load
                   if load[key] and (key.startswith("symptom.") or key in others)})


def screened(world, folder, loads):
    """run_loads(), kept across builds. A world that a new model changes can only lose a score."""
    name = hashlib.sha256(repr((world.sets(), loads)).encode()).hexdigest()
    path = folder / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(run_loads(world, folder / name, loads)))
    return json.loads(path.read_text())


def healthy_world(seed, folder):
    """The first draw with no symptom and no failed QP. Most that fail do so in the incast."""
    incast = {INCAST: worlds.LOADS[INCAST]}
    others = {load: sets for load, sets in worlds.LOADS.items() if load != INCAST}
    draws = (worlds.draw(seed, attempt, tuned=False) for attempt in itertools.count())
    return next(world for world in draws if not any(
        shown(screened(world, folder, loads), ["e2e.errors"]) for loads in (incast, others)))


def with_harmful_fault(world, folder):
    """The first attempt of with_fault() that causes a symptom."""
    attempts = (worlds.with_fault(world, attempt) for attempt in itertools.count())
    return next(faulty for faulty in attempts
                if all(bound["at_least"] <= REACH[what]
                       for what, bound in faulty.fault.trigger.items())
                and shown(screened(faulty, folder, worlds.LOADS)))


def try_remedy(mended, remedy, checks, folder):
    """The symptoms that stay once the remedy is set, and how far off its prediction was."""
    load = next((it["load"] for it in checks if it["symptom"] == remedy.get("symptom")), None)
    loads = {load: worlds.LOADS[INCAST]} | worlds.LOADS if load else worlds.LOADS
    figures = run_loads(mended, folder / "mended", loads)
    if not load:
        return shown(figures), None
    figure = figures[load][remedy["figure"]]
    # No share of a pause time that should be about 0 is a fair error, so it is a share of the time.
    scale = 1 if remedy["symptom"] == "pause" else figure
    return shown(figures), abs(remedy["after"] - figure) / scale


def diagnose(world, folder):
    done, result = world.command("diagnose", folder=folder, declared=False, timeout=10 * TIMEOUT)
    score = {"faulty": world.fault and world.fault.key, "status": done.returncode,
             "complaints": [], "error": None}
    if not result:
        return score | {"complaints": [f"failed: {done.stderr[-500:]}"]}
    findings, complaints = result["findings"], score["complaints"]
    said = [finding["key"] for finding in findings]
    own = next((it for it in findings if world.fault and it["key"] == world.fault.key), None)
    if not world.fault:
        complaints += [f"accused: {said}"] * bool(findings)
    elif any(finding["role"] != world.fault.key[:2] for finding in findings):
        complaints.append(f"other role: {said}")
    if world.fault and not own:
        complaints.append(f"unnamed: {result['verdict']}")
    elif own and "remedy" not in own:
        complaints += ["not mended: no remedy", "unproved", "saved scenario: not tried"]
    elif own:
        mended = replace(world, fault=replace(world.fault, value=own["remedy"]["value"]))
        shows, score["error"] = try_remedy(mended, own["remedy"], result["twin"]["checks"], folder)
        saved, _ = mended.command("run", folder / own["scenario"], folder=folder / "saved",
                                  declared=False)
        complaints += [f"saved scenario: exit {saved.returncode}"] * bool(saved.returncode)
        blamed = {device.split()[-1] for device in own.get("devices", ())}
        complaints += [f"other NIC: {blamed}"] * bool(world.fault.device
                                                      and blamed != {world.fault.device})
        complaints += [f"other key: {said}"] * (len(set(said)) > 1)
        complaints += [f"not mended: {shows} with {own['remedy']['value']}"] * bool(shows)
        complaints += [f"unproved: {result['twin']}"[:600]] * ("after" not in own["remedy"])
    score["basis"] = own and own["basis"]
    score["reproduced"] = result.get("twin", {}).get("reproduced")
    if not complaints:
        shutil.rmtree(folder)
    return score


def report(rows):
    healthy = [row for row in rows if not row["faulty"]]
    faulty = [row for row in rows if row["faulty"]]
    named = len(faulty) - count(faulty, "unnamed") - count(faulty, "failed")
    errors = [row["error"] for row in faulty if row["error"] is not None] or [1]
    for title, figure in (
            ("Worlds with a harmful fault", len(faulty)), ("The key is named", named),
            ("by the twin alone", sum(row.get("basis") == "twin" for row in faulty)),
            ("and the twin proves it", named - count(faulty, "unproved")),
            ("and the remedy ends the symptom", named - count(faulty, "not mended")),
            ("and the saved scenario then passes", named - count(faulty, "saved scenario")),
            ("Another role is named", count(faulty, "other role")),
            ("Another key is named too", count(faulty, "other key")),
            ("Another NIC is named", count(faulty, "other NIC")),
            ("Error of the predicted figure, median and worst",
             f"{statistics.median(errors):.1%}, {max(errors):.1%}"),
            ("Healthy worlds", len(healthy)), ("Accused", count(healthy, "accused")),
            ("Exit 0", sum(row["status"] == 0 for row in healthy)),
            ("Worlds whose twin reproduces every load",
             f"{sum(bool(row.get('reproduced')) for row in rows)} of {len(rows)}")):
        print(f"| {title} | {figure} |")
    print("\nThe faults:", dict(Counter(row["faulty"] for row in faulty).most_common()))
    return (named >= 0.9 * len(faulty) and statistics.median(errors) <= 0.15
            and not any(count(rows, word) for word in GRAVE))


def main():
    parser = campaign.parser(__doc__, "causes", "3101..3160")
    parser.add_argument("--only", choices=("healthy", "faulty"))
    options = parser.parse_args()
    run = campaign.Campaign(options)
    draws = run.folder / "draws"
    draws.mkdir(exist_ok=True)

    def score(world):
        row = run.kept(world.name, lambda: diagnose(world, run.folder / world.name))
        print(f"{world} exit {row['status']}, basis {row.get('basis')},",
              f"reproduced {row.get('reproduced')}:",
              "; ".join(row["complaints"]) or "right", flush=True)
        return row

    def score_both(seed):
        world = healthy_world(seed, draws)
        rows = [score(world)] if options.only != "faulty" else []
        return rows + ([] if options.only == "healthy" else
                       [score(with_harmful_fault(world, draws))])

    return int(not report(run.run(score_both)))


if __name__ == "__main__":
    raise SystemExit(main())

"""Diagnoses random worlds, each once as it is and once with a hidden fault, and scores that.

The healthy values are declared. No diagnosis is told the symptom, the role or the device.
"""
import shutil
import time

import campaign
import worlds
from campaign import count
from harness import TIMEOUT


def finding_complaints(world, result):
    findings, fault = result["findings"], world.fault
    said = [(finding["key"], finding["trigger"]) for finding in findings]
    if not fault:
        return [f"accused: {said}"] * bool(findings)
    own = [finding for finding in findings if finding["key"] == fault.key]
    others = {device.split()[-1] for finding in own for device in finding.get("devices", ())}
    return ([f"unnamed: {said}"] * (not own)
            + [f"other role: {said}"] * any(f["role"] != fault.key[:2] for f in findings)
            + [f"other key: {said}"] * (len(findings) > len(own))
            + [f"other NIC: {others}"] * bool(fault.device and others - {fault.device})
            + [f"invented trigger: {said}"] * any(
                f["trigger"].get(what) != fault.trigger.get(what)
                for f in findings for what in f["trigger"])
            + [f"missed trigger: {said}"] * bool(own and fault.trigger and not own[0]["trigger"]))


def check_figures(world, result):
    """Returns how many intervals were checked, those that miss, and figures of no mechanism."""
    figures = {key: figure for key, figure in result["measured"].items()
               if key in world.truth and "low" in figure}
    if world.fault:  # these would be the faulty device's in some trials only
        figures = {key: figure for key, figure in figures.items()
                   if key != world.fault.key and world.fault.key != "rp.controller"}
    truth = world.truth | {"rp.ack_timeout": worlds.QP_TIMEOUT_NS}
    invented = [f"invented figure: {key} = {figures.pop(key)['value']}" for key in list(figures)
                if key in world.lacks or isinstance(truth[key], str)]
    return len(figures), [f"outside: {key} is {truth[key]}, not {it['low']} to {it['high']}"
                          for key, it in figures.items()
                          if not it["low"] <= truth[key] <= it["high"]], invented


def diagnose(world, folder, role=None):
    """Scores one diagnosis, and keeps its folder only if it falls short."""
    began = time.monotonic()
    done, result = world.command("diagnose", *(["--role", role] if role else []), folder=folder,
                                 timeout=10 * TIMEOUT)
    score = {"name": world.name, "fault": world.fault and vars(world.fault), "intervals": 0,
             "outside": [], "status": done.returncode, "seconds": time.monotonic() - began}
    if not result:
        return score | {"complaints": [f"failed: {done.stderr[-500:]}"]}
    score["intervals"], score["outside"], invented = check_figures(world, result)
    unsettled = {key: row.get("reasons", {}).get(key) for row in result["coverage"]
                 for key in row["not_determined"]
                 if role in (None, row["role"]) and key in world.truth.keys() - world.lacks}
    complaints = finding_complaints(world, result) + invented
    if not world.fault and unsettled:
        complaints.append(f"open: {unsettled}")
    elif not world.fault and not role and done.returncode == 3:
        complaints.append(f"no verdict: {result['verdict']}")
    if not complaints and not score["outside"]:
        shutil.rmtree(folder)
    return score | {"complaints": complaints}


def print_table(rows):
    columns = {"Accused": "accused", "Key not named": "unnamed", "Another role": "other role",
               "Another key too": "other key", "Trigger invented": "invented trigger",
               "Trigger missed": "missed trigger", "Failed": "failed"}
    print("\n| Worlds | Runs | Exit 0 | Exit 1 | Exit 3 | " + " | ".join(columns) + " |\n"
          + "|---" * (5 + len(columns)) + "|")
    for title, kind in (("Healthy", None), ("One fault, always there", False),
                        ("One fault, behind a trigger", True)):
        group = [row for row in rows if (row["fault"] and bool(row["fault"]["trigger"])) is kind]
        counts = [len(group), *(sum(row["status"] == n for row in group) for n in (0, 1, 3)),
                  *(count(group, word) for word in columns.values())]
        print(f"| {title} | " + " | ".join(map(str, counts)) + " |")


def meets_goals(rows):
    healthy = [row for row in rows if not row["fault"]]
    faulty = [row for row in rows if row["fault"]]
    intervals = sum(row["intervals"] for row in rows)
    held = intervals - sum(len(row["outside"]) for row in rows)
    drawn = sum(row["attempt"] + 1 for row in healthy)
    print(f"\n{held} of {intervals} intervals hold the truth, and "
          f"{count(rows, 'invented figure')} runs gave a figure of a mechanism that is not there. "
          f"{drawn - len(healthy)} of {drawn} draws were rejected as not healthy. A diagnosis took "
          f"{sum(row['seconds'] for row in rows) / len(rows):.0f} s on average.")
    return (not any(count(rows, word) for word in ("accused", "other role", "invented", "failed"))
            and sum(row["status"] == 0 for row in healthy) >= 0.9 * len(healthy)
            and all(row["status"] for row in faulty) and held >= 0.9 * intervals
            and count(faulty, "unnamed") <= 0.1 * len(faulty))


def main():
    parser = campaign.parser(__doc__, "faults", "1801..1900")
    parser.add_argument("--role", help="to debug: test this role alone, in worlds of any health")
    parser.add_argument("--only", choices=("healthy", "faulty"))
    options = parser.parse_args()
    run = campaign.Campaign(options)

    def score(world, attempt):
        name = "-".join(filter(None, (world.name, options.role)))
        row = run.kept(name, lambda: diagnose(world, run.folder / name, options.role))
        print(f"{world} {row['seconds']:.0f} s, exit {row['status']}:",
              "; ".join(row["complaints"] + row["outside"]) or "right", flush=True)
        return row | {"attempt": attempt}

    def score_both(seed):
        attempt = 0 if options.role else run.kept(
            f"health-{seed}", lambda: worlds.first_healthy(seed, run.folder / f"health-{seed}"))
        world = worlds.draw(seed, attempt)
        both = {"healthy": world, "faulty": worlds.with_fault(world, role=options.role)}
        return [score(it, attempt) for kind, it in both.items() if options.only in (None, kind)]

    rows = run.run(score_both)
    print_table(rows)
    return int(not meets_goals(rows))


if __name__ == "__main__":
    raise SystemExit(main())

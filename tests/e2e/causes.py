"""Diagnoses random worlds with nothing declared: each as it is, and with a fault that does harm.

The NICs' other parameters are at their defaults. Each remedy is then set on the hidden device.
"""
import shutil
import statistics
from dataclasses import replace

import campaign
import worlds
from harness import TIMEOUT

FAULTS_TRIED = 40
GRAVE = ("accused", "other role", "not mended", "failed")


def harmful_fault(world, folder):
    """The first attempt of with_fault() that causes a symptom, or None."""
    return next((attempt for attempt in range(FAULTS_TRIED)
                 if next(worlds.with_fault(world, attempt).symptoms(folder), None)), None)


def try_remedy(world, remedy, folder):
    """Whether the symptom stays once the remedy is set, and how far off its prediction was."""
    value = remedy["value"]
    mended = replace(world, fault=replace(world.fault, value=str(value)))
    done, result = mended.command("run", folder / "twin-load.cfg", folder=folder / "mended",
                                  declared=False)
    assert result, done.stderr
    shows = [key for key, it in result["measured"].items()
             if key.startswith("symptom.") and it["value"]]
    figure = result["measured"].get(remedy.get("figure"), {}).get("value")
    if figure is None:
        return shows, None
    # No share of a pause time that should be about 0 is a fair error, so it is a share of the time.
    return shows, abs(remedy["after"] - figure) / (1 if remedy["symptom"] == "pause" else figure)


def diagnose(world, folder):
    done, result = world.command("diagnose", folder=folder, declared=False, timeout=10 * TIMEOUT)
    score = {"faulty": bool(world.fault), "status": done.returncode, "complaints": [],
             "error": None}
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
    elif own:
        shows, score["error"] = try_remedy(world, own["remedy"], folder)
        complaints += [f"not mended: {shows} with {own['remedy']['value']}"] * bool(shows)
        complaints += [f"unproved: {result['twin']}"[:600]] * ("after" not in own["remedy"])
    score["basis"] = own and own["basis"]
    score["reproduced"] = result.get("twin", {}).get("reproduced")
    if not complaints:
        shutil.rmtree(folder)
    return score


def report(rows):
    def having(group, word):
        return sum(any(text.startswith(word) for text in row["complaints"]) for row in group)

    healthy = [row for row in rows if not row["faulty"]]
    faulty = [row for row in rows if row["faulty"]]
    named = len(faulty) - having(faulty, "unnamed") - having(faulty, "failed")
    errors = [row["error"] for row in faulty if row["error"] is not None] or [1]
    for title, figure in (
            ("Worlds with a harmful fault", len(faulty)), ("The key is named", named),
            ("by the twin alone", sum(row.get("basis") == "twin" for row in faulty)),
            ("and the twin proves it", named - having(faulty, "unproved")),
            ("and the remedy ends the symptom", named - having(faulty, "not mended")),
            ("Another role is named", having(faulty, "other role")),
            ("Error of the predicted figure, median and worst",
             f"{statistics.median(errors):.1%}, {max(errors):.1%}"),
            ("Healthy worlds", len(healthy)), ("Accused", having(healthy, "accused")),
            ("Exit 0", sum(row["status"] == 0 for row in healthy)),
            ("Worlds whose twin reproduces every load",
             f"{sum(bool(row.get('reproduced')) for row in rows)} of {len(rows)}")):
        print(f"| {title} | {figure} |")
    return (named >= 0.9 * len(faulty) and statistics.median(errors) <= 0.15
            and not any(having(rows, word) for word in GRAVE))


def main():
    parser = campaign.parser(__doc__, "causes", "2001..2060")
    parser.add_argument("--only", choices=("healthy", "faulty"))
    options = parser.parse_args()
    run = campaign.Campaign(options)

    def score(world):
        row = run.kept(world.name, lambda: diagnose(world, run.folder / world.name))
        print(f"{world} exit {row['status']}, basis {row.get('basis')},",
              f"reproduced {row.get('reproduced')}:",
              "; ".join(row["complaints"]) or "right", flush=True)
        return row

    def score_both(seed):
        scratch = run.folder / f"health-{seed}"
        draw = run.kept(f"health-{seed}", lambda: worlds.first_healthy(seed, scratch, tuned=False))
        world = worlds.draw(seed, draw, tuned=False)
        rows = [score(world)] if options.only != "faulty" else []
        if options.only != "healthy":
            attempt = run.kept(f"fault-{seed}", lambda: harmful_fault(world, scratch))
            rows += [] if attempt is None else [score(worlds.with_fault(world, attempt))]
        return rows

    return int(not report(run.run(score_both)))


if __name__ == "__main__":
    raise SystemExit(main())

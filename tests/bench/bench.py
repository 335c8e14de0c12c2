"""`make bench`: the shipped loops beside their baselines. docs/performance.md gives the method."""
import argparse
import importlib
import json
import statistics
from contextlib import ExitStack
from typing import Dict

from harness import BUILD
from row import Row

# Each has rows(stack), which starts nothing. What a sample starts lasts until the stack closes.
FILES = [
    "data_plane",
    "streams",
    "traces",
    "captures",
    "model",
    "tracing",
    "counters",
]
RESULTS = BUILD / "bench.json"


def measure(row: Row, samples: int) -> Dict[str, float]:
    """The two take turns, so that a change in the machine's load falls on both."""
    pairs = [(row.ours(), row.baseline()) for _ in range(samples)]
    ours, baseline = (statistics.median(rates) for rates in zip(*pairs))
    return {"ours": round(ours), "baseline": round(baseline), "ratio": round(ours / baseline, 3)}


def parse_options(known: list) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--samples", type=int, help="by default each row's own number")
    options = parser.parse_args()
    if set(options.names) - set(known):
        parser.error(f"the rows are {', '.join(known)}")
    if options.samples is not None and options.samples < 1:
        parser.error("take at least one sample")
    return options


def main() -> None:
    stacks = [ExitStack() for _ in FILES]
    tables = [importlib.import_module(file).rows(stack) for file, stack in zip(FILES, stacks)]
    options = parse_options([name for table in tables for name in table])
    results = json.loads(RESULTS.read_text()) if options.names and RESULTS.exists() else {}
    print(f"{'millions a second':<18}{'ours':>8}{'baseline':>10}{'ratio':>8}")
    for table, stack in zip(tables, stacks):
        with stack:
            for name, row in table.items():
                if options.names and name not in options.names:
                    continue
                result = results[name] = measure(row, options.samples or row.samples)
                print(f"{name:<18}{result['ours'] / 1e6:8.2f}{result['baseline'] / 1e6:10.3f}"
                      f"{result['ratio']:8.2f}  against {row.baseline_name}", flush=True)
                RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(f"These are CPU ceilings, not wire rates. Written to {RESULTS}")


if __name__ == "__main__":
    main()

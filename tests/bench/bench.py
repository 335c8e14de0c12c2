"""`make bench`: the shipped loops beside their baselines; see docs/reference/performance.md."""
import argparse
import importlib
import json
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from typing import Dict, Iterable, Iterator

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
    "diagnoses",
]
RESULTS = BUILD / "bench.json"
COLUMNS = {"Row": 26, "Ours": 6, "Baseline": 8, "Unit": 6, "Ratio": 6, "Goal": 17, "Against": 24}


def measure(row: Row, samples: int) -> Dict[str, float]:
    """The two take turns, so that a change in the machine's load falls on both."""
    own, other = [], []
    for turn in range(samples):
        own.append(row.ours())
        if turn < (row.baseline_samples or samples):
            other.append(row.baseline())
    ours, baseline = statistics.median(own), statistics.median(other)
    return {"ours": ours, "baseline": baseline, "ratio": ours / baseline}


@contextmanager
def errors_held_back() -> Iterator[None]:
    """What programs write to standard error, as DPDK does at each start, shows only on failure."""
    with tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as real:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except BaseException:
            held.seek(0)
            real.write(held.read())
            raise
        finally:
            os.dup2(real.fileno(), 2)


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def goal_text(row: Row, ratio: float) -> str:
    if row.goal is not None:
        text, met = f"{row.goal:.3g}", ratio >= row.goal
    elif row.limit is not None:
        text, met = f"at most {row.limit:.3g}", ratio <= row.limit
    else:
        return ""
    return text if met else f"{text}, **missed**"


def print_line(cells: Iterable[str]) -> None:
    """A line of a Markdown table, which docs/reference/performance.md takes as it is."""
    print("|", " | ".join(map(str.ljust, cells, COLUMNS.values())), "|", flush=True)


def print_row(name: str, row: Row, result: Dict[str, float]) -> None:
    scale = 1e6 if row.unit.startswith("M") else 1
    print_line([f"`{name}`", figure(result["ours"] / scale), figure(result["baseline"] / scale),
                row.unit, figure(result["ratio"]), goal_text(row, result["ratio"]),
                row.baseline_name])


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
    failures = []
    print_line(COLUMNS)
    print_line("-" * width for width in COLUMNS.values())
    for table, stack in zip(tables, stacks):
        with stack:
            for name, row in table.items():
                if options.names and name not in options.names:
                    continue
                try:
                    with errors_held_back():
                        results[name] = measure(row, options.samples or row.samples)
                except (Exception, SystemExit) as failure:  # the other rows are still worth having
                    print_line([f"`{name}`", "", "", "", "", "**failed**", row.baseline_name])
                    failures.append(f"{name}: {failure!r}")
                    continue
                print_row(name, row, results[name])
                RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()

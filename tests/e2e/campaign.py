"""What the long campaigns share: their options, and scores from which one build resumes."""
import argparse
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

HERE = Path(__file__).parent


def build_identity():
    """A digest of all that a score depends on: the programs, their files and the campaigns."""
    digest = hashlib.sha256()
    scripts = [path for path in HERE.glob("*.py") if not path.name.startswith("test_")]
    for path in sorted([*harness.BIN.iterdir(), *(harness.ROOT / "conf").rglob("*.cfg"), *scripts]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def parser(description, name, seeds):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--seeds", default=seeds, metavar="FROM..TO,...")
    options.add_argument("--jobs", type=int, default=2)
    options.add_argument("--folder", type=Path, default=harness.BUILD / name,
                         help="scores, from which one build resumes, and the runs that fell short")
    return options


def count(rows, word):
    """How many of the scores have a complaint that begins with `word`."""
    return sum(any(text.startswith(word) for text in row["complaints"]) for row in rows)


class Campaign:
    def __init__(self, options):
        self.options, self.folder, self.build = options, options.folder, build_identity()
        self.folder.mkdir(parents=True, exist_ok=True)

    def kept(self, name, compute):
        """What `compute` returns, or returned earlier for this build."""
        path = self.folder / f"{name}.json"
        stored = json.loads(path.read_text()) if path.exists() else {}
        if stored.get("build") != self.build:
            stored = {"build": self.build, "score": compute()}
            path.with_suffix(".new").write_text(json.dumps(stored))
            path.with_suffix(".new").replace(path)
        return stored["score"]

    def run(self, score):
        """The lists that `score` returns for each seed, joined."""
        spans = [span.split("..") for span in self.options.seeds.split(",")]
        seeds = [seed for span in spans for seed in range(int(span[0]), int(span[-1]) + 1)]
        with ThreadPoolExecutor(self.options.jobs) as pool:
            rows = [row for rows in pool.map(score, seeds) for row in rows]
        if build_identity() != self.build:
            raise SystemExit("The programs changed during the campaign; run it again.")
        return rows

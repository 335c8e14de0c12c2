"""What the tests of a capture's verdict share."""
import json
import subprocess

import pytest

from harness import BIN, TIMEOUT


def analyze_files(folder, *files, piped=False):
    """Analyzes files of these bytes, the last through a pipe if `piped`. Returns the finished
    process, whose `.result` is the JSON printed, if any, and whose `.text` is all that it said."""
    names = [f"ring.pcap{n}" for n in range(len(files))]
    for name, data in zip(names, files):
        (folder / name).write_bytes(data)
    done = subprocess.run(
        [BIN / "anytest-analyze", *names[:-1], "-" if piped else names[-1], "--json"],
        input=files[-1] if piped else b"", capture_output=True, timeout=TIMEOUT, cwd=folder)
    done.result = json.loads(done.stdout) if done.stdout else None
    done.text = (done.stdout + done.stderr).decode()
    return done


def found(result):
    return [(entry["key"], entry["role"], entry["device"]) for entry in result["findings"]]


def row(result, *names):
    return tuple(result["connections"][0][name] for name in names)


def warned(result, words):
    return any(words in warning for warning in result["warnings"])


def assert_figure(result, key, truth, share):
    entry = result["measured"][key]
    assert entry["low"] <= truth <= entry["high"]
    assert entry["value"] == pytest.approx(truth, rel=share)


def keys(result):
    return [entry["key"] for entry in result["findings"]]


def blamed(result):
    """The findings against a device."""
    return [entry for entry in found(result) if entry[1] != "path"]

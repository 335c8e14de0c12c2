"""Memory over a long run, and the temporary file that keeps the analyzer's flat."""
import json
import os
import re
import resource
import subprocess

import pytest

from harness import BIN, anytest, run

# A child's peak starts from its parent's size, so the parent must be small.
MEASURE = """import resource, subprocess, sys
subprocess.run([*sys.argv[1:], "--quiet"], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=0")  # it would keep what was freed
    monkeypatch.delenv("TMPDIR", raising=False)


def peak_bytes(done):
    """Of each stage, and of the analyzer."""
    timed = subprocess.run(["/usr/bin/python3", "-c", MEASURE, BIN / "anytest-analyze",
                            done.folder], capture_output=True, text=True, check=True)
    stages = {stage["name"]: stage["peak_rss_bytes"] for stage in done.result["stages"]}
    return {**stages, "analyzer": int(timed.stdout) * 1024}


# In the shorter run, the CNP limiter's sample and the model switch's buffer are full already.
@pytest.mark.parametrize("scenario, short_ms, sets", [
    ("np/cnp-line-rate", 25, {}),
    ("cp/buffer-depth", 6, {}),
    ("cp/marking-curve", 10, {"model.cp.buffer": "1MB"}),
    ("rp/cut", 10, {}),
    ("rp/no-cnp", 10, {}),
    ("host/workers", 3, {}),
])
def test_memory_stays_flat_over_a_run_ten_times_as_long(tmp_path, scenario, short_ms, sets):
    short, long = (peak_bytes(run(tmp_path / f"{ms}", scenario, {"duration": f"{ms}ms", **sets}))
                   for ms in (short_ms, 10 * short_ms))
    assert set(short) == {"primary", "tx0", "rx0", "verbs", "logger", "analyzer"}
    assert {name: (short[name], peak) for name, peak in long.items()
            if peak > short[name] + (2 << 20)} == {}  # a few bytes for each packet would be more


def test_a_long_trial_is_read_whole_or_as_far_as_memory_may_stand_in_for_a_disk(tmp_path):
    scenario = tmp_path / "long.cfg"
    scenario.write_text('role = "cp"; duration = "85ms"; measures = ["transit"];'
                        'flows = ({ message = 64; rate = "95%"; open_loop = true; });')
    whole = run(tmp_path / "run", scenario, {"model.cp.rate": "100Gbps"})
    assert whole.counter("tx_frames") > 6e6 and whole.result["warnings"] == []
    part = json.loads(anytest("analyze", whole.folder, "--no-files", "--json", status=3,
                              env={**os.environ, "TMPDIR": str(tmp_path / "none")}).stdout)
    covered = re.search(r"the first (\d+) packets of trial 0; .* TMPDIR ", *part["warnings"])
    assert 4e6 < int(covered[1]) < 6e6 and f"only the first {covered[1]} " in part["verdict"]
    lost = [result["measured"]["transit.dscp_26.lost"] for result in (whole.result, part)]
    assert lost[0]["value"] == lost[1]["value"] == 0 and lost[0]["high"] < lost[1]["high"]


@pytest.mark.parametrize("scenario", ["cp/marking-curve", "rp/cnp-interval"])
def test_a_temporary_file_that_fails_gives_no_result(tmp_path, scenario):
    folder = run(tmp_path / "run", scenario).folder
    saved = (folder / "result.json").read_bytes()
    done = anytest("analyze", folder, status=3, preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_FSIZE, (1 << 19, 1 << 19)))
    assert "temporary file in /var/tmp: File too large; set TMPDIR" in done.stderr
    assert not done.stdout and (folder / "result.json").read_bytes() == saved

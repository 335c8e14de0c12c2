"""Sweeps, and resuming whatever was interrupted."""
import csv
import json
import os
import re
import signal
import subprocess
import time

import h5py
import pytest

from harness import BIN, TIMEOUT, Run, anytest, run_into

QUICK = ("sweep", "np/cnp-line-rate", "--set", "duration=300us")


def sweep(folder, *flags, status=0):
    return run_into(folder, *QUICK, *flags, status=status)


def rows_of(done):
    with open(done.folder / "sweep.csv", newline="") as file:
        return list(csv.DictReader(file))


def test_two_keys_give_a_table_a_csv_and_charts_but_no_model_setting_in_the_trace(tmp_path):
    done = sweep(tmp_path / "run", "--vary", "model.np.cnp_interval=6100ns..12100ns:3us",
                 "--vary", "mtu=1024,4096")
    rows = rows_of(done)
    assert [(row["model.np.cnp_interval"], row["mtu"]) for row in rows] == [
        (interval, mtu) for interval in ("6100", "9100", "12100") for mtu in ("1024", "4096")]
    for row in rows:
        assert (float(row["np.cnp_interval.low"]) <= float(row["model.np.cnp_interval"])
                <= float(row["np.cnp_interval.high"]))
    assert re.search(r"6 +12100ns +4096 +12\.\d+ us", done.done.stdout)
    chart = done.charts[0]
    assert chart["x"]["label"] == "model.np.cnp_interval"
    assert [curve["name"] for curve in chart["curves"]] == ["mtu=1024", "mtu=4096"]

    with h5py.File(done.folder / "trace.h5", "r") as trace:
        text = trace["run"][()].decode() + json.dumps(done.trials())
    assert "9100ns" not in text and "model.np" not in text
    (done.folder / "sweep.json").unlink()
    anytest("analyze", done.folder, status=0)
    assert [row["np.cnp_interval"] for row in rows_of(done)] == [
        row["np.cnp_interval"] for row in rows]


def test_text_cannot_become_a_formula(tmp_path):
    done = sweep(tmp_path / "run", "--vary", 'question==1+1,@a,-b,c"d"e')
    assert [row["question"] for row in rows_of(done)] == ["'=1+1", "'@a", "'-b", 'c"d"e']


def test_the_axes_are_found_in_a_folder_whose_name_is_not_utf8(tmp_path):
    done = sweep(tmp_path / "run", "--vary", "mtu=1024,4096")
    folder = done.folder.rename(tmp_path / os.fsdecode(b"caf\xe9"))
    result = json.loads(anytest("analyze", folder, "--json", status=0).stdout)
    assert [axis["key"] for axis in result["sweep"]["axes"]] == ["mtu"]


def test_a_key_of_the_layout_restarts_the_pipeline(tmp_path):
    done = sweep(tmp_path / "run", "--vary", "tester.lanes=1,2", "--vary", "seed=1,2")
    stages = [{stage["name"]: stage["pid"] for stage in trial["hosts"][0]["stages"]}
              for trial in done.trials()]
    assert ["tx1" in names for names in stages] == [False, False, True, True]
    assert stages[0] == stages[1] and stages[2] == stages[3]
    assert all(row["np.cnp_interval"] for row in rows_of(done))


def test_a_missed_expectation_names_its_point(tmp_path):
    done = sweep(tmp_path / "run", "--vary", "model.np.cnp_interval=4us,8us",
                 "--set", 'expect=({ key = "np.cnp_interval"; })', status=1)
    assert "point 2" in done.result["findings"][0]["evidence"]
    assert [row["remark"] for row in rows_of(done)] == ["", "missed: np.cnp_interval"]


@pytest.mark.parametrize("key, values, points", [
    ("flows.qps", "1..4", "1 2 3 4"),
    ("flows.qps", "1..48", "1 2 4 8 16 32 48"),
    ("flows[0].qps", "1..64:x4,100", "1 4 16 64 100"),
    ("mtu", "512..4096", "512B 1KiB 2KiB 4KiB"),
    ("flows.rate", "10%..90%:40%", "10% 50% 90%"),
    ("flows.rate", "25Gbps..55Gbps", "25Gbps 30Gbps 35Gbps 40Gbps 45Gbps 50Gbps 55Gbps"),
    ("model.rp.first_cut", "0.1..0.3:0.1", "0.1 0.2 0.3"),
    ("model.noise", "0..3ns", "0 1ns 2ns 3ns"),
    ("flows.verb", "write, send", "write send"),
])
def test_ranges(key, values, points):
    plan = anytest(*QUICK, "--vary", f"{key}={values}", "--dry-run", status=0).stdout
    assert re.findall(re.escape(key) + r"=(\S+)", plan) == points.split()


@pytest.mark.parametrize("varied, words", [
    ([], "needs --vary"), (["mtu"], "KEY=A,B,C"), (["mtu=1024,"], "empty"),
    (["mtu=1024,1500"], "point 2, mtu=1500"), (["flows.qsp=1,2"], "did you mean"),
    (["flows.qps=8..1"], "lower end first"), (["flows.verb=read..write"], "two numbers"),
    (["model.noise=1..8us"], "give both ends"), (["seed=1..9:0"], "the step"),
    (["seed=0..9:x2"], "from 0"), (["seed=1..1000000000000:1"], "limit of 500"),
    (["seed=1..30:1", "flows.qps=1..30:1"], "limit of 500"), (["seed=1", "seed=2"], "twice"),
    (["limits.duration=1s,10us"], "point 2"), (["flows.rate=10%..100%:10"], "the step"),
])
def test_bad_values_are_refused_before_anything_is_sent(tmp_path, varied, words):
    flags = [word for text in varied for word in ("--vary", text)]
    assert words in sweep(tmp_path / "run", *flags, status=2).done.stderr
    assert not (tmp_path / "run").exists()


def start_until(words, folder, trials):
    """The command, held still once its trace has so many trials."""
    process = subprocess.Popen([BIN / "anytest", *words, "-o", folder], text=True,
                               stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    deadline = time.monotonic() + TIMEOUT
    while not (folder / "trace.h5").exists() or len(Run(folder).trials()) < trials:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)
    process.send_signal(signal.SIGSTOP)
    return process


def end(process, how):
    process.send_signal(how)
    process.send_signal(signal.SIGCONT)
    return process.communicate(timeout=TIMEOUT)[1]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_sweep_resumes(tmp_path, how):
    words = ["sweep", "np/cnp-line-rate", "--set", "duration=1ms", "--vary", "seed=1..20:1"]
    done = Run(tmp_path / "run")
    process = start_until(words, done.folder, 3)
    busy = anytest(*words, "-o", done.folder, "--resume")
    assert ("--resume" in end(process, how)) == (how == signal.SIGINT)
    assert busy.returncode == 2 and "still going" in busy.stderr
    kept = done.trials()[:-1]
    assert anytest("analyze", done.folder, "--no-files").returncode == 3

    before = (done.folder / "trace.h5").read_bytes()
    for other, error in ((words, "add --resume"),
                         (words[:-1] + ["seed=1..21:1", "--resume"], "different --vary"),
                         (words + ["--set", "model.noise=1ns", "--resume"], "different --set"),
                         (["fingerprint", "--resume"], "different command")):
        assert error in anytest(*other, "-o", done.folder, status=2).stderr
    assert (done.folder / "trace.h5").read_bytes() == before

    moved = Run(done.folder.rename(tmp_path / "moved"))
    anytest(*words, "-o", moved.folder, "--resume", status=0)
    assert moved.trials()[:len(kept)] == kept
    rows = rows_of(moved)
    assert [row["seed"] for row in rows] == [str(seed) for seed in range(1, 21)]
    assert len({trial["packets"]["ce"] for trial in moved.result["trials"]}) == 1

    finished = moved.trials()
    anytest(*words, "-o", moved.folder, "--resume", status=0)
    assert moved.trials() == finished


def test_a_resumed_search_ends_as_an_unbroken_one_does(tmp_path):
    words = ["fingerprint", "--role", "np", "--set", "model.noise=200ns"]
    whole, broken = Run(tmp_path / "whole"), Run(tmp_path / "broken")
    anytest(*words, "-o", whole.folder, status=0)
    end(start_until(words, broken.folder, 5), signal.SIGKILL)
    anytest(*words, "-o", broken.folder, "--resume", status=0)
    assert (broken.folder / "streams" / "model-tx0.2.h5").exists()
    assert broken.result["measured"] == whole.result["measured"]


@pytest.mark.parametrize("words, status", [
    (["fingerprint"], 0),
    (["diagnose", "--set", "model.fault.key=np.cnp_interval", "--set", "model.fault.value=9us",
      "--set", "model.fault.when=qps >= 48"], 1),
], ids=["fingerprint", "diagnose"])
def test_a_resumed_search_retraces_every_stored_trial(tmp_path, words, status):
    words = [*words, "--role", "np", "--set", "model.noise=200ns", "-o", tmp_path / "run"]
    done = Run(tmp_path / "run", anytest(*words, status=status))
    trials, result = done.trials(), done.result
    anytest(*words, "--resume", status=status)
    assert done.trials() == trials
    assert done.result == result


def test_resuming_refuses_an_edited_testbed_and_a_folder_with_no_run(tmp_path):
    testbed = tmp_path / "mine.cfg"
    testbed.write_text('base = "model";')
    flags = ("--vary", "seed=1", "--testbed", testbed)
    sweep(tmp_path / "run", *flags)
    testbed.write_text('base = "model"; model.noise = "1us";')
    assert "different testbed" in sweep(tmp_path / "run", *flags, "--resume", status=2).done.stderr
    assert "holds no sweep" in sweep(tmp_path, *flags, "--resume", status=2).done.stderr
    assert "needs -o" in anytest(*QUICK, *flags, "--resume", status=2).stderr

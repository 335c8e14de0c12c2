"""`anytest fingerprint` as a whole, and that it is blind."""
import json
import re
import shutil
import subprocess

import pytest

import blind
from harness import BIN, Run, anytest, set_flags

SECRET = "7919"


@pytest.mark.parametrize("seed", [1, 2])
def test_a_drawn_device_is_measured_blind(tmp_path, seed):
    scores = blind.fingerprint(tmp_path / "run", seed)
    assert [score.fault for score in scores if score.fault] == []
    figures = [score for score in scores if score.key in blind.FIGURES]
    assert sum(score.covered for score in figures) >= 0.85 * len(figures)


@pytest.mark.parametrize("seed", [7, 21])
def test_a_cap_on_all_cnps_does_not_blur_their_interval(tmp_path, seed):
    assert blind.draw(seed)["np.cnp_capacity"]
    assert not [score.fault for score in blind.fingerprint(tmp_path / "run", seed, "np")
                if score.fault]


def fingerprint_capped(folder, cap, sets, testbed="model"):
    """The result for a receiver with an interval of 2 us and that cap on all CNPs."""
    sets = sets | {"model.np.cnp_capacity": cap, "model.np.cnp_interval": "2us"}
    anytest("fingerprint", "--role", "np", "--testbed", testbed, *set_flags(sets), "-o", folder)
    return json.loads((folder / "result.json").read_text())


def test_cnps_that_come_after_their_train_give_the_right_interval(tmp_path):
    result = fingerprint_capped(tmp_path / "run", 60000, {}, "lossless-400g")
    interval = result["measured"]["np.cnp_interval"]
    assert 1850 < interval["low"] <= 2000 <= interval["high"] < 2150


def test_long_gaps_in_a_train_count_as_short_ones_do(tmp_path):
    result = fingerprint_capped(tmp_path / "run", 380000, {"model.noise": "1us"}, "lossless-400g")
    interval = result["measured"]["np.cnp_interval"]
    assert 1850 < interval["low"] <= 2000 <= interval["high"] < 2150


def test_a_schedulers_tick_does_not_move_the_marks_of_a_train(tmp_path):
    result = fingerprint_capped(tmp_path / "run", 30000,
                                {"model.noise": "200ns", "model.tester.tick": "3us"})
    interval = result["measured"]["np.cnp_interval"]
    assert 1950 < interval["low"] <= 2000 <= interval["high"] < 2050


def test_trains_of_marks_keep_within_the_limit_on_rate(tmp_path):
    result = fingerprint_capped(tmp_path / "run", 60000,
                                {"limits.rate": "25Gbps", "model.noise": "1us"})
    interval = result["measured"]["np.cnp_interval"]
    assert "cannot run" not in json.dumps(result)
    assert 1850 < interval["low"] <= 2000 <= interval["high"] < 2150


def test_trains_of_marks_follow_although_the_longest_trial_gave_no_interval(tmp_path):
    result = fingerprint_capped(tmp_path / "run", 20000,
                                {"limits.rate": "25Gbps", "model.noise": "1us"})
    interval = result["measured"]["np.cnp_interval"]
    assert 1850 < interval["low"] <= 2000 <= interval["high"] < 2150


def test_with_no_time_for_trains_of_marks_smaller_packets_narrow_the_interval(tmp_path):
    result = fingerprint_capped(tmp_path / "run", 20000, {"limits.duration": "1ms"})
    interval = result["measured"]["np.cnp_interval"]
    assert 1960 < interval["low"] <= 2000 <= interval["high"] < 2040


def test_no_trace_holds_anything_of_the_model(tmp_path):
    folder = tmp_path / "run"
    sets = {"model.rp.ai_rate": f"{SECRET}kbps", "model.np.cnp_interval": "9us"}
    anytest("fingerprint", "--role", "np", *set_flags(sets), "-o", folder)
    assert "ai_rate" in (folder / "config" / "testbed.cfg").read_text()
    trials = Run(folder).trials()
    assert len(trials) > 5
    for trial in trials:
        assert SECRET not in trial["testbed"].replace(".", "")
        assert not [line for line in trial["testbed"].splitlines() if line.startswith("model")]
    assert SECRET not in str([trial["scenario"] for trial in trials]).replace(".", "")

    before = Run(folder).result
    shutil.rmtree(folder / "config")
    shutil.rmtree(folder / "logs")
    anytest("analyze", folder)
    assert Run(folder).result == before
    assert before["measured"]["np.cnp_interval"]["value"] == pytest.approx(9000, rel=0.02)


@pytest.mark.parametrize("program, links", [("anytest-primary", True), ("anytest", False),
                                            ("anytest-analyze", False)])
def test_only_the_primary_links_the_model(program, links):
    symbols = subprocess.run(["nm", BIN / program], capture_output=True, text=True, check=True)
    assert (" model_run\n" in symbols.stdout) == links


def test_what_the_testbed_lacks_is_named(tmp_path):
    done = anytest("fingerprint", "--role", "rp", "--testbed", "null", "-o", tmp_path / "run",
                   status=2)
    assert '"sender"' in done.stderr
    assert not (tmp_path / "run").exists()
    assert "choose np, rp or cp" in anytest("fingerprint", "--role", "xp", status=2).stderr


def test_a_dry_run_gives_the_bounds(tmp_path):
    done = anytest("fingerprint", "--dry-run", "--set", "limits.duration=2s", status=0,
                   cwd=tmp_path)
    lines = dict(re.split("  +", line, maxsplit=1) for line in done.stdout.splitlines()[-5:])
    assert lines["Peak rate"].startswith("100Gbps from any one port or NIC")
    assert lines["Longest trial"] == "2s" and lines["Longest total time"].startswith("8min ")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", [
    15,  # half the byte counter fits too
    25,  # a slow fading of mild cuts takes many pairs of CNPs
    26,  # a long ETS delay takes a long load
])
def test_senders_that_are_hard_to_fit(tmp_path, seed):
    scores = blind.fingerprint(tmp_path / "run", seed, "rp")
    assert [score.fault for score in scores if score.fault] == []

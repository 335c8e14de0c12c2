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


def fingerprint_np(folder, sets, testbed="model"):
    anytest("fingerprint", "--role", "np", "--testbed", testbed, *set_flags(sets), "-o", folder)
    return json.loads((folder / "result.json").read_text())


SLOW_AND_NOISY = {"limits.rate": "25Gbps", "model.noise": "1us"}


@pytest.mark.parametrize("testbed, cap, sets, error_ns", [
    pytest.param("lossless-400g", 60000, {}, 150, id="CNPs come after their train"),
    pytest.param("lossless-400g", 380000, {"model.noise": "1us"}, 150,
                 id="long gaps count as short ones do"),
    pytest.param("model", 30000, {"model.noise": "200ns", "model.tester.tick": "3us"}, 50,
                 id="a tick does not move the marks"),
    pytest.param("model", 60000, SLOW_AND_NOISY, 150, id="within the limit on rate"),
    pytest.param("model", 20000, SLOW_AND_NOISY, 150, id="the longest trial gave no interval"),
    pytest.param("model", 20000, {"limits.duration": "1ms"}, 40,
                 id="with no time for trains, smaller packets"),
])
def test_trains_of_marks_show_the_interval_under_a_cap(tmp_path, testbed, cap, sets, error_ns):
    sets = sets | {"model.np.cnp_capacity": cap, "model.np.cnp_interval": "2us"}
    result = fingerprint_np(tmp_path / "run", sets, testbed)
    interval = result["measured"]["np.cnp_interval"]
    assert 2000 - error_ns < interval["low"] <= 2000 <= interval["high"] < 2000 + error_ns
    if "limits.rate" in sets:
        assert "cannot run" not in json.dumps(result)


def test_a_cap_that_noise_blurs_is_not_taken_for_the_interval(tmp_path):
    result = fingerprint_np(tmp_path / "run", {
        "link.rate": "200Gbps", "model.noise": "3us", "model.np.cnp_capacity": 457038,
        "model.np.cnp_interval": "1094ns", "declared.np.cnp_interval": "1094ns", "seed": 107})
    assert [finding["key"] for finding in result["findings"]] == ["np.cnp_capacity"]
    assert "cap on all CNPs" in result["undetermined"]["np.cnp_interval"]["reason"]


def test_a_cap_that_noise_hides_is_not_cleared(tmp_path):
    result = fingerprint_np(tmp_path / "run", {
        "link.rate": "200Gbps", "model.noise": "18826ns", "model.np.cnp_capacity": 163996,
        "model.np.cnp_interval": "3102ns", "declared.np.cnp_interval": "3102ns", "seed": 29})
    assert result["status"] == 3
    assert "np.cnp_capacity" in result["coverage"][0]["not_determined"]


@pytest.mark.parametrize("tick, noise", [("500ns", 0), ("1us", "1us"), ("3us", 0)])
def test_a_tick_that_gathers_slow_marks_does_not_lengthen_the_interval(tmp_path, tick, noise):
    result = fingerprint_np(tmp_path / "run", {
        "limits.rate": "10Gbps", "model.tester.tick": tick, "model.noise": noise,
        "model.np.cnp_interval": "2200ns", "declared.np.cnp_interval": "2200ns"})
    interval = result["undetermined"]["np.cnp_interval"]
    assert interval["low"] <= 2200 <= interval["high"] and "clumps" in interval["reason"]
    assert not result["findings"]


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

"""A model run's own capture, analyzed alone, must say what the run said."""
import json

import pytest

from harness import anytest, run
from passive import keys

ONE_CNP = """role = "rp"; duration = "1500us"; flows = ({ depth = 4; });
rules = ({ action = "cnp"; at = ["100us"]; });"""


def both(tmp_path, scenario, sets=None, status=0):
    done = run(tmp_path / "run", scenario, {"tester.pcap": "true", **(sets or {})}, status=status)
    seen = json.loads(anytest("analyze", done.folder / "frames.pcapng", "--json").stdout)
    assert seen["packets"] == done.result["packets"]
    return done.result, seen


@pytest.mark.parametrize("scenario, key", [("np/cnp-line-rate", "np.cnp_interval"),
                                           ("rp/cut", "rp.first_cut")])
def test_the_figures_agree(tmp_path, scenario, key):
    ran, seen = both(tmp_path, scenario)
    assert seen["measured"][key]["value"] == pytest.approx(ran["measured"][key]["value"], rel=0.01)
    assert seen["status"] == 0


@pytest.mark.parametrize("period_ns", [150_000, 300_000])
def test_the_recovery_timer_of_the_model(tmp_path, period_ns):
    (tmp_path / "one.cfg").write_text(ONE_CNP)
    _, seen = both(tmp_path, tmp_path / "one.cfg", {"model.rp.increase_period": period_ns})
    period = seen["measured"]["rp.increase_period"]
    assert period["low"] <= period_ns <= period["high"] and keys(seen) == []


@pytest.mark.parametrize("scenario", ["np/loss", "rp/floor", "cp/mark-point", "cp/marking-curve"])
def test_a_healthy_device_gives_no_finding(tmp_path, scenario):
    ran, seen = both(tmp_path, scenario)
    assert keys(seen) == keys(ran) == []


def test_losses_timeouts_and_rnr_waits(tmp_path):
    _, seen = both(tmp_path, "rp/go-back-n")
    assert keys(seen) == ["np.rnr_stall"]  # the tester played that receiver
    assert seen["measured"]["rp.ack_timeout"]["value"] == pytest.approx(4096 << 14, rel=0.01)


def test_a_sender_without_congestion_control(tmp_path):
    ran, seen = both(tmp_path, "rp/floor", {"model.congestion_control": "false"}, status=1)
    assert keys(seen) == keys(ran) == ["rp.heeds_cnp"]

"""The transport scenarios on the model: its NICs keep every rule, and their delays are read off."""
import pytest

from go_back_n import EXPECTED, assert_held
from harness import run

PACKET_NS = 88


def assert_figure(done, key, truth):
    entry, allowed = done.result["measured"][key], max(0.05 * truth, PACKET_NS)
    assert abs(entry["value"] - truth) <= allowed
    assert entry["low"] <= truth <= entry["high"] <= entry["low"] + allowed


@pytest.mark.parametrize("scenario", EXPECTED)
def test_a_sound_nic_keeps_every_rule(tmp_path, scenario):
    done = run(tmp_path / "run", scenario, {"model.noise": "200ns"})
    assert_held(done.result, scenario)
    assert not done.result["warnings"]
    if scenario == "np/loss":
        assert all(done.result["observed"]["naked_losses"][place]
                   for place in ("first", "middle", "last"))
        assert "np.drops_bad_icrc" in done.result["undetermined"]
    if scenario == "np/rnr-timer":
        assert "code 0, stops the sender for 655.4 ms" in done.result["verdict"]


@pytest.mark.parametrize("scenario, key, truth, link", [
    ("np/nak-latency", "np.nak_latency", 500, "100Gbps"),
    ("np/nak-latency", "np.nak_latency", 8000, "10Gbps"),
    ("rp/nak-reaction", "rp.nak_reaction", 750, "10Gbps"),
    ("rp/nak-reaction", "rp.nak_reaction", 12000, "100Gbps"),
])
def test_delays_are_measured_through_noise(tmp_path, scenario, key, truth, link):
    done = run(tmp_path / "run", scenario,
               {f"model.{key}": truth, "model.noise": "200ns", "link.rate": link})
    assert_figure(done, key, truth)


def test_a_timeout_is_set_against_the_qps(tmp_path):
    done = run(tmp_path / "run", "rp/tail-loss", {"model.rp.ack_timeout": "16ms"})
    assert_figure(done, "rp.ack_timeout", 16e6)
    assert done.value("rp.ack_timeout_ratio") == pytest.approx(16e6 / (4096 << 14), rel=0.01)
    assert done.value("rp.retry_count") == 3
    assert [departure["key"] for departure in done.result["departures"]] == ["rp.ack_timeout"]


def test_a_timeout_longer_than_the_run_gives_a_bound(tmp_path):
    done = run(tmp_path / "run", "rp/tail-loss", {"model.rp.ack_timeout": "2s"})
    assert 400e6 < done.result["undetermined"]["rp.ack_timeout"]["low"] < 2e9


def test_classes_are_reported_by_packet_type(tmp_path):
    done = run(tmp_path / "run", "np/reply-classes", {"flows.dscp": 10})
    assert "10 on READ responses, 10 on ACKs, 10 on NAKs, 48 on CNPs" in done.result["verdict"]


def test_a_victim_is_spared_its_neighbours_losses(tmp_path):
    done = run(tmp_path / "run", "rp/victim")
    assert done.value("rp.isolates_loss") is True
    assert done.result["packets"]["retransmitted"] > 100


@pytest.mark.parametrize("recovery", ["go_back_n", "selective"])
def test_what_a_nak_makes_the_sender_repeat(tmp_path, recovery):
    done = run(tmp_path / "run", "rp/repeat", {"model.rp.recovery": recovery})
    assert done.value("rp.recovery") == recovery


@pytest.mark.parametrize("scenario, key, value", [
    ("np/loss", "np.reorder_window", 2), ("np/disorder", "np.reorder_window", 64),
    ("np/bad-icrc", "np.reorder_window", 64), ("rp/go-back-n", "rp.recovery", "selective")])
def test_other_ways_of_recovery_break_no_rule(tmp_path, scenario, key, value):
    result = run(tmp_path / "run", scenario, {f"model.{key}": value}).result
    assert not result["warnings"]
    if scenario.startswith("np"):
        assert result["undetermined"]["np.naks_gap"]["does_not_apply"]

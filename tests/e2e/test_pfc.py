"""A lossless class, measured from pause counters and packet timing, on the model."""
import pytest

import worlds
from harness import run, run_into

PFC = {"model.switch.pfc": "true", "model.tester.pause_frames": "false", "model.noise": "500ns"}


def test_xoff_lies_between_the_ports_that_were_paused_and_the_rest(tmp_path):
    ran = run(tmp_path, "cp/xoff", PFC | {"model.cp.xoff": "600KB"})
    bound = ran.result["undetermined"]["cp.xoff"]
    assert 200e3 < bound["low"] < 600e3 < bound["high"] < 1100e3
    assert ran.result["undetermined"]["cp.buffer"]["does_not_apply"]


@pytest.mark.parametrize("xoff, senders, found, kmax_applies", [
    ("10KB", 8, ["cp.xoff"], False), ("100KB", 8, [], False), ("300KB", 8, [], True),
    ("10KB", 3, [], True)])
def test_pause_before_marking_takes_all_senders(tmp_path, xoff, senders, found, kmax_applies):
    sets = {"model.cp.xoff": xoff, "model.cp.kmin": "500KB", "flows.senders": senders}
    ran = run(tmp_path, "cp/pause-order", PFC | sets, status=len(found))
    assert ran.finding_keys == found
    assert ("cp.kmax" not in ran.result["undetermined"]) == kmax_applies


@pytest.mark.parametrize("sets, found", [
    ({"model.cp.headroom": "5KB"}, ["cp.headroom"]), ({}, []), ({"model.switch.loss": 0.01}, [])])
def test_only_drops_that_follow_a_pause_blame_the_headroom(tmp_path, sets, found):
    ran = run(tmp_path, "cp/headroom", PFC | sets, status=len(found))
    assert ran.finding_keys == found and "cp.headroom" not in ran.result["measured"]


@pytest.mark.parametrize("deaf, headroom, heeds", [
    ("sender0", "enough", False), ("sender0", "100MB", False), ("sender5", "enough", True)])
def test_a_sender_that_ignores_pauses(tmp_path, deaf, headroom, heeds):
    sets = {"model.cp.xoff": "500KB", "model.cp.headroom": headroom, "model.fault.device": deaf,
            "model.fault.key": "rp.heeds_pause", "model.fault.value": "false",
            "flows.messages": 8, "flows.depth": 8}
    ran = run(tmp_path, "e2e/heeds-pause", PFC | sets, status=int(not heeds))
    assert ran.value("rp.heeds_pause") == heeds
    assert ran.finding_keys == ["rp.heeds_pause"] * (not heeds)


def test_the_fingerprint_of_three_lossless_paths_keeps_to_its_pause_budget(tmp_path):
    truths = {"cp.rate": 100e9, "cp.kmin": 100e3, "cp.kmax": 500e3, "cp.xoff": 300e3,
              "cp.headroom": 12e3}
    sets = {f"model.{key}": round(value) for key, value in truths.items()} | {
        "model.switch.paths": 3, "limits.pause": "300us", "declared": "{}"}
    ran = run_into(tmp_path, "fingerprint", "--role", "cp", sets=PFC | sets, status=1)
    assert ran.finding_keys == ["cp.headroom"] and "limits.pause" not in ran.done.stderr
    for key, truth in truths.items():
        assert ran.result["measured"][key]["low"] <= truth <= ran.result["measured"][key]["high"]
    assert ran.value("cp.xoff") == pytest.approx(300e3, rel=0.05)
    assert (ran.value("cp.paths"), ran.value("cp.scheduler")) == (3, "fifo")


def test_a_search_outlives_two_trials_above_the_pause_limit(tmp_path):
    sets = {"model.cp.xoff": "200KB", "limits.pause": "1us"}
    ran = run_into(tmp_path, "diagnose", "--role", "cp", sets=PFC | sets, status=3)
    assert ran.done.stderr.count("above limits.pause") >= 2
    assert "3 trials had paused the fabric for too long" in ran.result["verdict"]


def test_the_third_such_trial_ends_a_fingerprint_for_every_role(tmp_path):
    sets = {"model.switch.pfc": "true", "model.cp.xoff": "30KB", "model.np.drain_rate": "60Gbps",
            "limits.pause": "1us"}
    ran = run_into(tmp_path, "fingerprint", sets=sets, status=3)
    assert ran.trials()[-1]["label"].startswith("np: ")


def test_a_headroom_that_only_a_draining_sender_fits_is_found(tmp_path):
    ran = run(tmp_path, "cp/headroom", {"model.switch.pfc": "true", "model.cp.headroom": "25KB"},
              status=1)
    assert ran.finding_keys == ["cp.headroom"]


@pytest.mark.parametrize("scenario, cleared", [("cp/headroom", True), ("cp/pause-order", False)])
def test_only_a_pause_at_full_speed_clears_the_headroom(tmp_path, scenario, cleared):
    ran = run(tmp_path, scenario, PFC | {"model.cp.xoff": "300KB", "measures": "headroom"})
    assert ("headroom.suffices" in ran.result["measured"]) == cleared


@pytest.mark.parametrize("kilobytes, status", [(123, 1), (130, 1), (134, 0)])
def test_a_headroom_that_is_one_packet_short_is_found(tmp_path, kilobytes, status):
    """32 frames of 4,178 bytes are on the way."""
    sets = {"model.switch.pfc": "true", "model.link_delay": "5us", "model.cp.xoff": "200KB",
            "model.cp.headroom": f"{kilobytes}KB", "declared": "{}"}
    result = run_into(tmp_path, "fingerprint", "--role", "cp", sets=sets, status=status).result
    assert ("cp.headroom" in result["coverage"][0]["at_fault"] if status
            else "lost nothing" in result["undetermined"]["cp.headroom"]["reason"])


def test_a_sender_whose_bytes_leave_before_it_stops_clears_nothing(tmp_path):
    ran = run(tmp_path, "cp/headroom", {"model.switch.pfc": "true", "model.link_delay": "5us",
                                        "model.cp.headroom": "123KB"})
    assert "headroom.suffices" not in ran.result["measured"]


def test_the_fingerprint_blocks_a_sender_until_beyond_a_deep_xoff(tmp_path):
    testbed = tmp_path / "three.cfg"
    testbed.write_text(worlds.model_text(declared=False))
    sets = {"model.switch.pfc": "true", "model.cp.xoff": "1MB", "model.cp.headroom": "20KB"}
    ran = run_into(tmp_path / "run", "fingerprint", "--role", "cp", "--testbed", testbed,
                   sets=sets, status=1)
    assert ran.finding_keys == ["cp.headroom"]

"""`anytest diagnose` on the model, with faults that it is not told of."""
import re

import pytest

import campaign
import faults
import harness
import worlds
from harness import anytest, run, run_into
from worlds import write_testbed


def diagnose(folder, sets, *options, status=1):
    return run_into(folder, "diagnose", *options, sets=sets, status=status)


def fault(key, value, when=None):
    return ({"model.fault.key": key, "model.fault.value": value, "model.noise": "200ns"}
            | ({"model.fault.when": when} if when else {}))


def blamed(done):
    return [(finding["key"], finding["trigger"]) for finding in done.result["findings"]]


def gates(done, role):
    return [trial["label"] for trial in done.result["trials"]
            if trial["label"].startswith(f"{role}: does RoCE pass")]


@pytest.fixture
def four_senders(tmp_path):
    """The model with fewer sender NICs, since each takes a while to survey."""
    return write_testbed(tmp_path / "four.cfg", senders=4)


@pytest.fixture
def both_roles(tmp_path):
    """Three NICs that each send and receive."""
    path = tmp_path / "both.cfg"
    path.write_text(re.sub(r'\["(sender|receiver)"\]', '["sender", "receiver"]',
                           worlds.model_text(2, declared=False)))
    return path


@pytest.mark.parametrize("key, value, when, trigger", [
    ("np.cnp_interval", "9us", "qps >= 48", {"qps": {"at_least": 48}}),
    ("np.limiter_scope", "port", "senders >= 5", {"senders": {"at_least": 5}}),
    ("cp.buffer", "2MB", "mtu >= 2048", {"mtu": {"at_least": 2048}}),
    ("np.cnp_capacity", 300000, None, {}),
])
def test_a_fault_is_named_with_its_trigger_and_saved(tmp_path, key, value, when, trigger):
    sets = fault(key, value, when)
    done = diagnose(tmp_path / "run", sets, "--role", key[:2])
    assert blamed(done) == [(key, trigger)]
    finding = done.result["findings"][0]
    assert finding["role"] == key[:2] and finding["ruled_out"] and key not in finding["ruled_out"]
    assert done.result["verdict"].startswith("Simulated: the ")

    done.chart_of(key)

    saved = done.folder / finding["scenario"]
    run(tmp_path / "faulty", saved, sets, status=1)
    run(tmp_path / "mended", saved, status=0)


@pytest.mark.parametrize("key, faulty, healthy, symptom", [
    ("np.reorder_window", 0, 256, "slow"),
    ("cp.rate", "25Gbps", "100Gbps", "slow"),
    ("cp.xoff", "900KB", "300KB", "unfairness"),
])
def test_a_saved_scenario_passes_where_it_cannot_measure_the_mended_value(tmp_path, key, faulty,
                                                                          healthy, symptom):
    well = {f"declared.{key}": healthy, f"model.{key}": healthy,
            "model.switch.pfc": str(key == "cp.xoff").lower()}
    ill = well | {f"model.{key}": faulty}
    done = diagnose(tmp_path / "run", ill, "--role", key[:2], "--symptom", symptom)
    assert [guide["healthy"] for guide in done.chart_of(key)["guides"]] == [False, True]
    saved = done.folder / done.result["findings"][0]["scenario"]
    run(tmp_path / "faulty", saved, ill, status=1)
    assert key in run(tmp_path / "mended", saved, well, status=0).result["undetermined"]


@pytest.mark.parametrize("seed, role", [(2, "cp"), (3, "np"), (4, "rp")])
def test_a_device_of_a_random_world_is_not_accused(tmp_path, seed, role):
    score = faults.diagnose(worlds.draw(seed), tmp_path / "run", role)
    assert (score["complaints"], score["status"]) == ([], 3)


def test_a_low_xoff_on_two_paths_is_no_slow_egress_and_no_voq(tmp_path):
    world = worlds.with_fault(worlds.draw(1246))
    assert (world.fault.key, world.fabric["model.switch.paths"]) == ("cp.xoff", 2)
    assert faults.diagnose(world, tmp_path / "run", "cp")["complaints"] == []


def test_packets_too_small_to_load_one_of_two_paths_add_no_finding(tmp_path):
    world = worlds.with_fault(worlds.draw(1463, 0))
    assert (world.fault.key, world.fabric["model.switch.paths"]) == ("cp.headroom", 2)
    assert faults.diagnose(world, tmp_path / "run", "cp")["complaints"] == []


def test_steps_by_bytes_on_a_fast_link_shorten_no_half_life(tmp_path):
    score = faults.diagnose(worlds.draw(1613, 0), tmp_path / "run", "rp")
    assert score["complaints"] == [] and "half_life" not in str(score["outside"])


def test_noisy_stamps_on_a_fast_link_keep_no_sender_from_its_ets_trial(tmp_path):
    world = worlds.draw(1423, 1)
    assert faults.diagnose(world, tmp_path / "run", "rp")["complaints"] == []


def test_a_sender_that_heeds_cnps_has_no_target_delay_left_open(tmp_path):
    done = run_into(tmp_path / "run", "diagnose", "--testbed", "lossless-400g", "--role", "rp",
                    "--symptom", "slow", status=3)
    [row] = (row for row in done.result["coverage"] if row["role"] == "rp")
    assert "rp.target_rtt" in row["does_not_apply"]


def test_a_campaign_resumes_only_within_one_build(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "BIN", tmp_path / "bin")
    harness.BIN.mkdir()
    options = campaign.parser("", "", "1").parse_args(["--folder", str(tmp_path)])
    for program, fresh, score in (("one", 1, 1), ("one", 2, 1), ("another", 3, 3)):
        (harness.BIN / "anytest").write_text(program)
        assert campaign.Campaign(options).kept("a", lambda: fresh) == score


@pytest.mark.parametrize("name, counts", [("tapped.py", True), ("test_cli.py", False)])
def test_a_campaigns_build_includes_its_scripts_but_no_test(tmp_path, monkeypatch, name, counts):
    monkeypatch.setattr(campaign, "HERE", tmp_path)
    before = campaign.build_identity()
    (tmp_path / name).write_text("changed")
    assert (campaign.build_identity() != before) == counts


def test_a_budget_ends_the_search_and_a_resumed_one_goes_on(tmp_path):
    words = ("--role", "np", "--symptom", "slow", "--set", "tester.linger=1s")
    cut_short = diagnose(tmp_path / "run", {}, *words, "--budget", "1s", status=3)
    assert "budget of 1s" in cut_short.done.stderr + cut_short.done.stdout
    whole = diagnose(tmp_path / "run", {}, *words, "--resume", status=3)
    assert "budget" not in whole.result["verdict"] and whole.value("symptom.slow") is False


def test_two_faults_in_different_roles(tmp_path, four_senders):
    sets = {"model.np.cnp_interval": "12us", "model.cp.scheduler": "voq"}
    done = diagnose(tmp_path / "run", sets, "--symptom", "unfairness", "--testbed", four_senders)
    assert sorted(blamed(done)) == [("cp.scheduler", {}), ("np.cnp_interval", {})]


def test_single_qps_that_no_pause_holds_level_are_not_called_unfair(tmp_path):
    """Three healthy senders of one QP each still differ after 40 ms. The faulty NIC receives."""
    nics = ", ".join(f'{{ name = n{n}; device = model; address = "198.18.0.{10 + n}"; '
                     f'roles = {"sender" if n else "(sender, receiver)"}; }}' for n in range(4))
    sets = {"hosts.nics": f"({nics})",
            "model.exceptions": '({ device = n0; key = "rp.first_cut"; value = "0.8"; })'}
    done = diagnose(tmp_path / "run", sets, "--symptom", "unfairness", "--testbed", "lossless-400g")
    single_qps = [trial for trial in done.result["trials"]
                  if trial["label"].endswith("unfairness")][1]
    assert single_qps["measured"]["e2e.jain_senders"]["high"] < 0.95
    assert done.value("symptom.unfairness") is False


@pytest.mark.parametrize("declared", [True, False])
def test_one_faulty_sender_of_four_is_named(tmp_path, four_senders, declared):
    if not declared:
        four_senders.write_text(four_senders.read_text().replace('nak_reaction = "3us";', ""))
    sets = fault("rp.nak_reaction", "9us") | {"model.fault.device": "sender2"}
    done = diagnose(tmp_path / "run", sets, "--role", "rp", "--symptom", "latency",
                    "--testbed", four_senders)
    [finding] = done.result["findings"]
    assert (finding["key"], finding["devices"]) == ("rp.nak_reaction", ["model sender2"])
    assert ("is declared" if declared else "its peers show") in finding["summary"]
    assert finding["incidental"]


def test_one_nic_can_be_tested_alone(tmp_path):
    sets = fault("rp.nak_reaction", "9us") | {"model.fault.device": "sender2"}
    only = ("--role", "rp", "--symptom", "latency", "--device")
    [finding] = diagnose(tmp_path / "a", sets, *only, "sender2").result["findings"]
    assert finding["devices"] == ["model sender2"]

    done = diagnose(tmp_path / "b", sets, *only, "model/sender5", status=3)
    assert blamed(done) == []
    assert any("--device" in row.get("untested", "") for row in done.result["coverage"])
    assert "no such NIC" in anytest("diagnose", "--device", "mlx5_9", status=2).stderr


def test_a_sender_that_is_listed_after_the_receiver_is_loaded_end_to_end(tmp_path):
    testbed = tmp_path / "receiver-first.cfg"
    testbed.write_text(worlds.model_text().replace('["receiver"]', '["sender"]')
                       .replace('["sender"]', '["receiver"]', 1))
    done = diagnose(tmp_path / "run", {}, "--testbed", testbed, "--device", "sender1",
                    "--symptom", "slow", status=3)
    assert done.value("symptom.slow") is False


def test_a_nic_that_ignores_pauses_is_a_sender_of_the_loads(tmp_path, both_roles):
    sets = fault("rp.heeds_pause", "false") | {
        "model.fault.device": "receiver0", "model.switch.pfc": "true", "model.cp.xoff": "200KB"}
    done = diagnose(tmp_path / "run", sets, "--testbed", both_roles, "--role", "rp",
                    "--symptom", "pause")
    assert done.finding_keys == ["rp.heeds_pause"]
    [load] = (trial for trial in done.trials() if trial["label"].startswith("end to end"))
    assert "first_sender = 1;" in load["scenario"], "the last two send to the first"


def test_a_hash_collision_is_no_scheduler_fault(tmp_path):
    done = diagnose(tmp_path / "run", {"model.switch.paths": 2}, "--role", "cp", status=3)
    assert blamed(done) == []


def test_a_declared_choice_is_no_finding(tmp_path):
    sets = {"model.np.limiter_scope": "port", "declared.np.limiter_scope": "port"}
    done = diagnose(tmp_path / "run", sets, "--role", "np", status=3)
    assert "the sender NIC went untested" in done.result["verdict"]
    assert "np.limiter_scope" in done.result["coverage"][0]["in_order"]


def test_a_symptom_that_does_not_appear_gives_no_verdict(tmp_path, four_senders):
    done = diagnose(tmp_path / "run", {}, "--symptom", "unfairness", "--testbed", four_senders,
                    status=3)
    assert "unfairness did not appear" in done.result["verdict"]
    assert gates(done, "rp") == ["rp: does RoCE pass both ways, for 4 NICs side by side"]


def test_a_silent_device_is_not_accused(tmp_path):
    done = diagnose(tmp_path / "run", {"model.silent": "true"}, status=3)
    assert blamed(done) == [] and "device_answered" in done.result["verdict"]
    assert len(gates(done, "rp")) == 1 + 8, "what fails side by side is tried on each NIC"


def test_nics_with_both_roles_may_show_that_they_reach_each_other(tmp_path, both_roles):
    done = diagnose(tmp_path / "run", {"model.silent": "true"}, "--testbed", both_roles, status=3)
    assert "e2e: do the NICs reach each other" in [trial["label"] for trial in done.trials()]


@pytest.mark.parametrize("key, value", [("rp.recovery", "selective"), ("rp.ack_timeout", "500us")])
def test_a_fault_of_loss_recovery_gets_a_trial_of_its_own(tmp_path, key, value):
    done = diagnose(tmp_path / "run", fault(key, value, "qps >= 14"), "--device", "sender0")
    assert blamed(done) == [(key, {"qps": {"at_least": 14}})]


def test_one_qp_is_enough_to_clear_the_ack_timeout(tmp_path):
    done = diagnose(tmp_path / "run", fault("rp.ack_timeout", "17ms", "qps >= 2"),
                    "--role", "rp", "--device", "sender0")
    assert blamed(done) == [("rp.ack_timeout", {"qps": {"at_least": 2}})]


@pytest.mark.parametrize("port", ["p1", "p3"])
def test_a_switch_is_not_cleared_while_one_port_reaches_nothing(tmp_path, port):
    done = diagnose(tmp_path / "run", {"model.outage.ports": port, "model.outage.silent": "true"},
                    "--role", "cp", status=3)
    assert blamed(done) == [] and f"from port {port} of host model" in done.result["verdict"]


def test_the_testers_backlog_is_no_ets_delay(tmp_path):
    sets = {"model.tester.max_pps": "5M/s", "model.rp.ets_latency": "19us"}
    done = diagnose(tmp_path / "run", sets, "--role", "rp", "--device", "sender0",
                    "--symptom", "latency")
    seen = [trial[kind]["rp.ets_latency"] for trial in done.result["trials"]
            for kind in ("measured", "undetermined") if "rp.ets_latency" in trial.get(kind, ())]
    assert seen and all(figure.get("low", 0) < 21e3 for figure in seen)


@pytest.mark.parametrize("key, value", [("limits.pause", "1ns"), ("limits.rate", "100kbps")])
def test_a_trial_that_the_limits_shrink_to_nothing_is_only_skipped(tmp_path, key, value):
    done = diagnose(tmp_path / "run", {key: value}, "--role", "np", status=3)
    assert "Skipped np: " in done.done.stdout and "the run failed" not in done.result["verdict"]


def test_a_load_too_light_to_complete_messages_is_no_collapse(tmp_path):
    done = run(tmp_path / "run", "e2e/incast", {"flows.rate": "10Mbps"}, status=None)
    assert "too light" in done.result["undetermined"]["symptom.collapse"]["reason"]
    assert "appeared" not in done.result["verdict"]


def test_an_unknown_symptom():
    done = anytest("diagnose", "--symptom", "x", status=2)
    assert "collapse, unfairness, latency, pause or slow" in done.stderr

"""The gates, on the model: they pass on a sound path, and name what is wrong with another."""
import pytest

from harness import anytest, run, run_into

ROLES = ("np", "rp", "cp")


def fingerprint_gates(folder, role, sets, status):
    return run_into(folder, "fingerprint", "--role", role, sets=sets, status=status)


@pytest.mark.parametrize("role", ROLES)
def test_a_sound_path_keeps_its_mtu_and_class(tmp_path, role):
    done = run(tmp_path / "run", "gate/path", {"role": role, "link.mtu": 2048})
    assert done.value(f"gate.{role}.mtu") == 2048
    assert done.value(f"gate.{role}.dscp_kept") is True
    assert done.value(f"gate.{role}.ecn_kept") is True


@pytest.mark.parametrize("testbed", ["model", "lossless-400g"])
@pytest.mark.parametrize("role", [*ROLES, "e2e"])
@pytest.mark.parametrize("mtu", [256, 2048])
def test_a_path_that_loses_large_packets_is_a_finding(tmp_path, testbed, role, mtu):
    done = run(tmp_path / "run", "gate/path", {"role": role, "model.path_mtu": mtu}, testbed, 1)
    assert done.value(f"gate.{role}.mtu") == mtu
    assert done.result["findings"][0]["trigger"] == {"mtu": {"at_least": 2 * mtu}}


@pytest.mark.parametrize("gate", ["gate/path", "gate/quiet"])
@pytest.mark.parametrize("rate", ["100kbps", "1Mbps"])
def test_a_receiver_that_is_still_draining_has_lost_nothing(tmp_path, gate, rate):
    done = run(tmp_path / "run", gate, {"model.np.drain_rate": rate}, status=3)
    assert "slow receiver" in done.result["verdict"]


@pytest.mark.parametrize("rate, found", [
    ("1Mbps", []), ("10Mbps", ["np.drain_rate"]), ("100Mbps", ["np.drain_rate"])])
def test_a_very_slow_receiver_is_accused_of_nothing_else(tmp_path, rate, found):
    done = fingerprint_gates(tmp_path / "run", "np", {"model.np.drain_rate": rate},
                             status=1 if found else 3)
    assert done.finding_keys == found and (found or "slow receiver" in done.result["verdict"])


def test_of_several_nics_the_least_mtu_counts(tmp_path):
    flows = ", ".join(f'{{ name = "n{nic}-{size}"; first_sender = {nic}; message = {size}; '
                      'messages = 1; rate = "1%"; }' for nic in (0, 1) for size in (1024, 4096))
    done = run(tmp_path / "run", "gate/path", status=3, sets={
        "role": "rp", "flows": f"({flows})", "rules": '({ flows = "n1-4096"; action = "drop"; })'})
    assert done.result["undetermined"]["gate.rp.mtu"]["low"] == 1024


@pytest.mark.parametrize("role", ROLES)
def test_a_silent_device_ends_a_fingerprint_at_the_first_gate(tmp_path, role):
    done = fingerprint_gates(tmp_path / "run", role, {"model.silent": "true"}, status=3)
    assert "check the cable" in done.result["verdict"]
    assert len(done.trials()) == 1
    assert not done.result["findings"]


def test_a_silent_device_gives_a_run_no_verdict(tmp_path):
    done = run(tmp_path / "run", "gate/reach", {"model.silent": "true"}, status=3)
    assert "4791" in done.done.stdout + done.done.stderr


def test_requests_that_arrive_but_never_succeed_are_a_finding(tmp_path):
    done = run(tmp_path / "run", "gate/reach",
               {"role": "rp", "flows.verb": "read", "model.path_mtu": 32}, status=1)
    assert done.finding_keys == ["gate.rp.both_ways"]


def test_a_slow_switch_is_still_quiet(tmp_path):
    done = run(tmp_path / "run", "gate/quiet", {"role": "cp", "model.cp.rate": "1Gbps",
                                                "model.cp.kmin": "37KB"})
    assert done.value("gate.cp.quiet") is True


@pytest.mark.parametrize("sets, key", [
    ({"model.cp.kmin": 1, "model.cp.kmax": 2, "model.cp.rate": "1Gbps"}, "gate.cp.quiet"),
    ({"model.switch.loss": 0.02}, "path.loss"),
    ({"model.switch.loss": 0.02, "rules": '({ action = "drop"; flow = 0; })'}, "path.loss"),
    ({"model.outage.ports": "p0", "model.outage.silent": "true", "model.outage.from": "300us"},
     "path.loss")])
def test_loss_or_marks_under_a_light_load_are_a_finding(tmp_path, sets, key):
    done = run(tmp_path / "run", "gate/quiet", {"role": "cp", **sets}, status=1)
    assert done.finding_keys == [key]


@pytest.mark.parametrize("gate, role, rule", [
    *(("quiet", "np", f"action = {action}; psn = 9") for action in ("drop", "mark", "corrupt")),
    *(("quiet", "rp", f"action = {action}; psn = 9") for action in ("drop", "nak", "withhold_ack")),
    ("quiet", "cp", "action = drop; flow = 3"), ("reach", "rp", "action = withhold_ack"),
    ("path", "np", 'action = drop; flows = "4"')])
def test_the_path_is_not_blamed_for_the_scenarios_own_rules(tmp_path, gate, role, rule):
    done = run(tmp_path / "run", f"gate/{gate}", {"role": role, "rules": f"({{ {rule}; }})"},
               status=3)
    assert "the scenario's own rules" in done.result["verdict"]


def test_the_path_is_not_blamed_for_the_scenarios_own_marks(tmp_path):
    run(tmp_path / "run", "gate/quiet", {"flows.ecn": "ce"}, status=3)


def test_the_tester_reports_on_itself(tmp_path):
    done = run(tmp_path / "run", "gate/tester")
    assert [done.value(f"gate.np.{key}") for key in ("pacing_error", "drops", "resolution")] \
        == [0, 0, 1]


def test_a_path_that_sprays_is_quiet_and_gives_its_round_trip_and_noise(tmp_path):
    done = run(tmp_path / "run", "gate/quiet", {
        "role": "cp", "model.switch.paths": 2, "model.switch.spray": "true",
        "model.link_delay": "8us", "model.noise": "1us"})
    assert done.value("gate.cp.quiet") is True
    assert 32_000 < done.value("gate.cp.round_trip") < 42_000
    assert 1000 < done.value("gate.cp.noise") < 2000  # the second path is 1 us longer


@pytest.mark.parametrize("role", ["np", "cp"])
def test_the_testers_ceiling(tmp_path, role):
    result = run(tmp_path / "run", "gate/ceiling", {"role": role}, testbed="lossless-400g").result
    assert result["valid"]
    for way in ("sends", "receives") if role == "np" else ("sends",):
        assert result["measured"][f"gate.{role}.lane_{way}"]["value"] == pytest.approx(30e6, 0.05)


def test_a_search_backs_off_from_a_ceiling_that_the_gate_did_not_reach(tmp_path):
    """Only marks of 256 bytes pass 12 M/s, and only a short interval calls for those."""
    result = fingerprint_gates(tmp_path / "run", "np", {
        "model.tester.max_pps": 12_000_000, "model.np.cnp_interval": "1us",
        "declared.np.cnp_interval": "1us"}, status=0).result
    assert any(trial["label"].endswith("with less load") for trial in result["trials"])


def test_a_link_that_loses_is_the_paths_fault(tmp_path):
    done = fingerprint_gates(tmp_path / "run", "cp", {"model.switch.loss": 0.002}, status=1)
    assert done.finding_keys == ["path.loss"]


@pytest.mark.parametrize("role", ROLES)
def test_the_first_gate_keeps_within_a_low_limit(role):
    anytest("fingerprint", "--role", role, "--dry-run", "--set", "limits.rate=100Mbps", status=0)


@pytest.mark.parametrize("gate", ["gate/reach", "gate/quiet"])
def test_requests_that_nobody_is_to_answer_do_not_accuse_the_path(tmp_path, gate):
    done = run(tmp_path / "run", gate, {"role": "cp", "flows.open_loop": "true"}, status=3)
    assert "open loop" in done.result["verdict"]


@pytest.mark.parametrize("sets", [{"phases": '({ at = "0.5ms"; ecn = "not-ect"; })'},
                                  {"sequence": '({ ecn = "not-ect"; count = 8; })'}])
def test_an_ecn_field_that_the_scenario_clears_is_no_finding(tmp_path, sets):
    done = run(tmp_path / "run", "gate/tester", {"role": "cp", "measures": '["classes"]'} | sets)
    assert "gate.cp.ecn_kept" in done.result["undetermined"]


def test_coalesced_acks_are_no_ceiling(tmp_path):
    done = run(tmp_path / "run", "gate/ceiling", {"flows.ack_coalesce": 2})
    assert "gate.np.lane_receives" not in done.result["measured"]


def test_noise_that_was_not_seen_is_not_given_as_none(tmp_path):
    done = run(tmp_path / "run", "gate/quiet", {"role": "e2e", "model.noise": "2us"})
    assert done.value("gate.e2e.round_trip") > 0 and "gate.e2e.noise" in done.result["undetermined"]


def test_unsignalled_requests_are_not_lost(tmp_path):
    done = run(tmp_path / "run", "host/signalling", {"measures": '["quiet"]'})
    assert done.value("gate.rp.quiet") is True

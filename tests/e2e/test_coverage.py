"""A clean result is earned: what each command must have shown before it exits 0."""
import os
import random
import re
from xml.etree import ElementTree

import pytest

import blind
from harness import anytest, run, run_into
from worlds import NIC_DEFAULTS, PFC_KEYS, model_text

STATES = ("in_order", "not_judged", "does_not_apply", "at_fault", "not_determined")
PARAMETERS = {*NIC_DEFAULTS, *blind.FIGURES, *blind.CHOICES, *PFC_KEYS}
TRACKS = {
    None: PARAMETERS,
    "collapse": PARAMETERS - {"rp.limiter_scope", "rp.ets_latency", "cp.mark_point",
                              "cp.scheduler", "cp.xoff"},
    "unfairness": {"np.cnp_interval", "np.limiter_scope", "np.cnp_capacity", "rp.controller",
                   "rp.first_cut", "rp.increase_period", "rp.limiter_scope", "rp.heeds_pause",
                   "cp.scheduler", "cp.xoff"},
    "latency": {"np.cnp_interval", "np.nak_latency", "np.drain_rate", "rp.controller",
                "rp.target_rtt", "rp.nak_reaction", "rp.ack_timeout", "rp.ets_latency", "cp.rate",
                "cp.kmin", "cp.kmax", "cp.pmax", "cp.mark_point", "cp.xoff"},
}
# The model declares neither its controller nor PFC's keys, and has no pauses.
HEALTHY = (dict.fromkeys(PARAMETERS, "in_order")
           | dict.fromkeys(("rp.controller", "rp.clamp_target"), "not_judged")
           | dict.fromkeys(("rp.target_rtt", *PFC_KEYS), "does_not_apply"))
USUAL_CAUSES = {"collapse": "np.cnp_capacity", "unfairness": "cp.scheduler",
                "latency": "rp.ets_latency"}


def survey(folder, *words, sets=None, senders=1, declared=True, status=None):
    """Gives the testbed on standard input, which a search must not read a second time."""
    return run_into(folder, *words, "--testbed", "-", sets=sets,
                    input=model_text(senders, declared), status=status).result


def states(result):
    listed = [(key, state) for row in result["coverage"] for state in STATES for key in row[state]]
    assert len(listed) == len(dict(listed))
    return dict(listed)


def seen(result):
    return [key.split(".")[1] for key, entry in result["measured"].items()
            if key.startswith("symptom.") and entry["value"]]


def test_a_slow_timer_is_found_behind_long_noisy_links(tmp_path):
    sets = {"model.link_delay": "5us", "model.noise": "1us", "model.rp.increase_period": "3ms"}
    result = survey(tmp_path, "fingerprint", "--role", "rp", sets=sets, status=1)
    assert [finding["key"] for finding in result["findings"]] == ["rp.increase_period"]
    assert states(result) == {key: HEALTHY[key] for key in HEALTHY if key.startswith("rp.")} | {
        "rp.increase_period": "at_fault", "rp.heeds_pause": "not_determined"}  # it takes two NICs


def test_an_egress_under_the_link_needs_no_declaration(tmp_path):
    result = survey(tmp_path, "diagnose", "--symptom", "collapse", "--role", "cp", senders=3,
                    declared=False, sets={"model.cp.rate": "60Gbps"}, status=1)
    [finding] = result["findings"]
    assert (finding["key"], finding["explains"]) == ("cp.rate", ["collapse"])
    assert "60 Gb/s, on a link of 100 Gb/s" in result["verdict"]


def test_an_unexplained_symptom_leads_the_verdict(tmp_path):
    sets = {"model.rp.first_cut": 0.9, "declared.rp.first_cut": 0.9}
    result = survey(tmp_path, "diagnose", "--symptom", "collapse", "--role", "cp", senders=8,
                    sets=sets, status=3)
    assert result["verdict"].startswith("Simulated: no verdict, because collapse appeared")


def test_a_declared_choice_is_accepted_until_its_symptom_is_asked_about(tmp_path):
    sets = {"model.rp.ets_latency": "30us", "declared.rp.ets_latency": "30us"}
    result = survey(tmp_path / "any", "diagnose", sets=sets, status=0)
    assert seen(result) == ["latency"] and result["verdict"].startswith("Simulated: latency app")
    assert states(result) == HEALTHY

    result = survey(tmp_path / "asked", "diagnose", "--symptom", "latency", "--role", "rp",
                    sets=sets, status=1)
    assert [(f["key"], f["explains"]) for f in result["findings"]] == [("rp.ets_latency",
                                                                       ["latency"])]


def test_what_limits_forbid_is_open(tmp_path):
    result = survey(tmp_path, "diagnose", sets={"limits.rate": "10Gbps"}, senders=3, status=3)
    assert seen(result) == []  # a light load is no collapse
    for key in ("np.cnp_capacity", "rp.first_cut", "rp.increase_period", "rp.ets_latency"):
        assert states(result)[key] == "not_determined"
    assert "limits.rate" in result["coverage"][1]["reasons"]["rp.first_cut"]

    plan = anytest("diagnose", "--dry-run", "--set", "limits.rate=10Gbps", status=0).stdout
    ruled_out = {key for key in PARAMETERS if key in plan.partition("Ruled out")[2]}
    assert states(result)["rp.target_rtt"] == "does_not_apply"  # a light load shows that much
    assert {key for key in PARAMETERS
            if states(result)[key] == "not_determined"} == ruled_out - {"rp.target_rtt"}


@pytest.mark.parametrize("declared, status", [(True, 3), (False, 0)])
def test_an_open_parameter_needs_an_answer_if_it_is_declared(tmp_path, declared, status):
    result = survey(tmp_path, "fingerprint", "--role", "rp", sets={"limits.rate": "10Gbps"},
                    declared=declared, status=status)
    assert states(result)["rp.first_cut"] == "not_determined"
    assert ("rp.first_cut and" in result["verdict"]) == declared
    assert ("none has a declared value" in result["verdict"]) != declared


@pytest.mark.parametrize("limit", [{"limits.duration": "3ms"}, {"limits.rate": "90Gbps"}])
def test_limits_that_hide_the_symptoms_too_leave_no_clean_diagnosis(tmp_path, limit):
    result = survey(tmp_path, "diagnose", sets=limit, senders=2, declared=False, status=3)
    assert "are open" in result["verdict"] and "untested" not in result["verdict"]


def test_one_open_nic_is_not_covered_by_its_peers(tmp_path):
    sets = {"model.fault.key": "rp.nak_reaction", "model.fault.value": "3.75us",
            "model.fault.device": "sender1", "model.noise": "200ns"}
    result = survey(tmp_path, "diagnose", "--role", "rp", "--symptom", "latency", senders=2,
                    sets=sets, status=3)
    assert states(result)["rp.nak_reaction"] == "not_determined"
    assert result["coverage"][1]["reasons"]["rp.nak_reaction"].startswith("on model sender1")


def test_a_cap_that_large_packets_hide_is_found_on_a_later_nic(tmp_path):
    nics = ", ".join(f'{{ name = "receiver{i}"; device = "model"; roles = ["receiver"]; '
                     f'address = "198.18.0.{2 + i}"; }}' for i in range(2))
    sets = {"hosts.model.nics": f"({nics})", "model.fault.key": "np.cnp_capacity",
            "model.fault.value": "5M/s", "model.fault.device": "receiver1"}
    result = survey(tmp_path, "diagnose", "--role", "np", sets=sets, status=1)
    assert [(f["key"], f["device"]) for f in result["findings"]] == [("np.cnp_capacity",
                                                                      "model receiver1")]


def test_what_large_packets_leave_open_is_measured_with_small_ones(tmp_path):
    result = survey(tmp_path, "diagnose", status=0,
                    sets={"link.rate": "25Gbps", "declared.cp.rate": "25Gbps"})
    assert states(result) == HEALTHY


def test_an_interval_across_the_tolerance_is_open(tmp_path):
    result = survey(tmp_path, "fingerprint", "--role", "np", sets={"model.np.cnp_interval": "5us"},
                    status=3)
    assert "np.cnp_interval is open" in result["verdict"]


def test_a_fingerprint_confirms_a_departure(tmp_path):
    result = survey(tmp_path, "fingerprint", "--role", "np", sets={"model.np.nak_latency": "9us"},
                    status=1)
    assert states(result)["np.nak_latency"] == "at_fault"


def test_timers_do_not_apply_without_congestion_control(tmp_path):
    result = survey(tmp_path, "fingerprint", "--role", "rp",
                    sets={"model.congestion_control": "false"}, status=1)
    assert states(result)["rp.first_cut"] == "does_not_apply"
    assert states(result)["rp.nak_reaction"] == "in_order"


@pytest.mark.parametrize("rate, state, status", [("100%", "in_order", 0),
                                                 ("10%", "not_determined", 3)])
@pytest.mark.parametrize("key", ["np.cnp_capacity", "rp.ets_latency"])
def test_unlimited_or_none_is_met_only_at_the_highest_load(tmp_path, key, rate, state, status):
    sets = {"flows.rate": rate, "expect": '({ key = "%s"; })' % key}
    done = run(tmp_path, key.replace(".", "/").replace("_", "-"), sets, status=status)
    assert states(done.result) == {key: state}


FAULT = {"model.fault.key": "rp.nak_reaction", "model.fault.value": "9us",
         "model.fault.device": "sender2"}
SUITE = """tests = ( { scenario = "gate/reach"; name = "np gate"; },
    { scenario = "rp/nak-reaction"; expect = ( { key = "rp.nak_reaction"; } ); },
    { scenario = "gate/reach"; name = "own"; set = [ "role=rp", "flows.first_sender=1" ]; } );"""


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "mine.cfg").write_text(SUITE)
    return lambda name, *words, **options: survey(
        tmp_path / name, "suite", tmp_path / "mine.cfg", *words, senders=3, **options)


def test_a_suite_tests_every_nic_of_the_role(tmp_path, suite):
    result = suite("run", sets=FAULT, status=1)
    assert [f["device"] for f in result["findings"]] == ["model sender2"]
    assert states(result) == {"rp.nak_reaction": "at_fault"}
    cases = ElementTree.parse(tmp_path / "run" / "junit.xml").iter("testcase")
    assert [(case.get("name"), len(case)) for case in cases] == [
        ("np gate", 0), ("rp/nak-reaction on model sender0", 0),
        ("rp/nak-reaction on model sender1", 0), ("rp/nak-reaction on model sender2", 1),
        ("own on model sender1", 0)]


def test_device_narrows_a_suite(suite):
    result = suite("well", "--device", "sender0", sets=FAULT, status=0)
    assert [(t["name"], t["device"]) for t in result["tests"]] == [("rp/nak-reaction",
                                                                   "model sender0")]
    suite("ill", "--device", "model/sender2", sets=FAULT, status=1)
    for name, words in (("sender9", "no such NIC"), ("receiver0", "none of the roles")):
        assert words in anytest("suite", "rp", "--testbed", "model", "--device", name,
                                status=2).stderr


def test_device_leaves_out_what_would_test_other_nics(tmp_path, suite):
    (tmp_path / "mine.cfg").write_text(SUITE.replace(
        "( {", '( { scenario = "e2e/pair"; }, { scenario = "gate/reach"; set = "role=cp"; }, {', 1))
    suite("before", status=0)
    result = suite("run", "--device", "sender2", "--baseline", tmp_path / "before", status=0)
    assert [test["role"] for test in result["tests"]] == ["cp", "rp"]


def test_each_nic_is_held_to_its_own_baseline(tmp_path, suite):
    odd = FAULT | {"model.fault.value": "3.5us"}
    suite("before", sets=odd, status=0)
    suite("same", "--baseline", tmp_path / "before", sets=odd, status=0)
    moved = suite("moved", "--baseline", tmp_path / "before", status=1)
    assert {finding["device"] for finding in moved["findings"]} == {"model sender2"}
    compared = anytest("compare", tmp_path / "before", tmp_path / "moved", status=1)
    assert "sender2" in compared.stdout.splitlines()[0]


def world(seed):
    """Some parameters drawn at random, a random link and limits, and perhaps one false belief."""
    dice = random.Random(f"world {seed}")
    link = dice.choice((40, 100))
    drawn = blind.model_sets(blind.draw(f"world {seed}"))
    model = {key: value for key, value in drawn.items()
             if key[6:] not in ("cp.kmin", "cp.kmax", "cp.buffer") and dice.random() < 0.2}
    model["model.cp.rate"] = f"{link * dice.choice((1, 1, 1, 0.6)):g}Gbps"
    declared = {key[6:]: value for key, value in model.items() if dice.random() < 0.7}
    false = dice.choice((None, None, None, "rp.increase_period", "np.cnp_interval"))
    declared |= {false: "20ms"} if false else {}
    limit = dice.choice(({}, {}, {}, {"limits.rate": f"{link / 10}Gbps"},
                         {"limits.duration": "30ms"}, {"limits.fill_buffer": "false"}))
    sets = model | limit | {f"declared.{key}": value for key, value in declared.items()} | {
        "seed": seed, "link.rate": f"{link}Gbps", "model.noise": dice.choice(("0", "200ns", "1us")),
        "model.link_delay": dice.choice(("500ns", "1us", "5us"))}
    return sets, declared, false, dice.choice((None, None, None, *filter(None, TRACKS)))


def check_world(folder, seed):
    sets, declared, false, symptom = world(seed)
    result = survey(folder, "diagnose", *(["--symptom", symptom] if symptom else []), sets=sets,
                    senders=2, declared=False)
    print(seed, result["status"], result["verdict"])
    state = states(result)
    assert set(state) == TRACKS[symptom]
    assert state.get(false) in (None, "at_fault", "not_determined")
    assert {key for key in state if state[key] == "at_fault"} == {
        finding["key"] for finding in result["findings"]} & set(state)
    assert {key for row in result["coverage"] for key in row["reasons"]} == {
        key for key in state if state[key] in ("not_determined", "does_not_apply")}
    assert (result["status"] == 1) == bool(result["findings"])
    if result["status"] == 0:
        assert not symptom and not [key for key in declared if state[key] == "not_determined"]
        for name in seen(result):
            assert USUAL_CAUSES[name] in declared and name in result["verdict"]
    return result["status"]


def test_every_parameter_of_a_random_world_has_one_state(tmp_path):
    """WORLDS=100 makes it a campaign."""
    seeds = range(int(os.environ.get("WORLDS", 0))) or (0, 2, 4, 9, 11)
    assert {check_world(tmp_path / str(seed), seed) for seed in seeds} == {0, 1, 3}


def test_the_plan_of_a_diagnosis_names_every_parameter():
    keys = re.findall(r"^  declared\.((?:np|rp|cp)\.\w+):", anytest("help", "keys").stdout, re.M)
    plan = anytest("diagnose", "--dry-run", status=0).stdout
    assert set(keys) >= PARAMETERS
    assert set(keys) <= set(re.findall(r"\w+\.\w+", plan))

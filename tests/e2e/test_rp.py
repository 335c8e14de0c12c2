"""The sender's congestion control: its scenarios, and its fingerprint, on the model."""
import json

import pytest

import blind
from harness import CNP, run, run_into

DEFAULTS = {
    "rp.first_cut": 0.5, "rp.decrease_period": 4e3, "rp.alpha_half_life": 142e3,
    "rp.increase_period": 300e3, "rp.byte_reset": 2e6, "rp.ai_rate": 5e6, "rp.hai_rate": 50e6,
    "rp.min_rate": 100e6,
}
NOISE = {"model.noise": "200ns"}


def assert_measured(result, truth):
    for key, value in truth.items():
        score = blind.Score(key, value, result["measured"].get(key),
                            result["undetermined"].get(key, {}).get("reason"))
        assert not score.fault
        assert key not in blind.FIGURES or score.covered, score.describe()


def fingerprint(folder, sets, status):
    return run_into(folder, "fingerprint", "--role", "rp", sets=sets, status=status).result


@pytest.mark.parametrize("scenario, keys, chart", [
    ("cut", ["first_cut", "alpha_half_life"], "Depth of a second cut"),
    ("cut-gap", ["decrease_period"], "Cuts caused by a train of CNPs"),
    ("recovery", ["increase_period", "byte_reset", "ai_rate", "hai_rate"],
     "Climb from a lowered target"),
    ("floor", ["min_rate"], "Rate under sustained CNPs"),
])
def test_a_scenario_alone_measures_the_default_sender(tmp_path, scenario, keys, chart):
    result = run(tmp_path, f"rp/{scenario}").result
    assert result["valid"]
    assert_measured(result, {f"rp.{key}": DEFAULTS[f"rp.{key}"] for key in keys})
    assert chart in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("scope", ["qp", "dest_ip"])
def test_who_slows_down_together(tmp_path, scope):
    done = run(tmp_path, "rp/limiter-scope", NOISE | {"model.rp.limiter_scope": scope})
    assert done.value("rp.limiter_scope") == scope


def test_throughput_rises_with_the_cnp_interval(tmp_path):
    table, = (table for table in run(tmp_path, "rp/cnp-interval").result["tables"]
              if table["title"] == "Rate of each QP")
    rates = [row[-1] for row in sorted(table["rows"], key=lambda row: row[-2])]
    # The shortest intervals all hold the floor, give or take a packet.
    assert all(later > 0.99 * earlier for earlier, later in zip(rates, rates[1:]))
    assert rates[0] == pytest.approx(100e6, rel=0.01) and rates[-1] > 90e9


def test_a_longer_round_trip_does_not_slow_dcqcn(tmp_path):
    assert run(tmp_path, "rp/no-cnp", NOISE).value("rp.slows_without_cnp") is False


def test_two_classes_share_the_link_and_use_what_is_idle(tmp_path):
    done = run(tmp_path, "rp/ets-shares", NOISE)
    assert done.value("rp.class_share") == pytest.approx(0.5, abs=0.01)
    assert done.value("rp.uses_idle_bandwidth") is True


def test_a_fair_scheduler_adds_no_delay(tmp_path):
    delay = run(tmp_path, "rp/ets-latency", NOISE).result["measured"]["rp.ets_latency"]
    assert delay["low"] == 0 and delay["high"] < blind.PACKET_NS


@pytest.mark.parametrize("testbed, sets, delay_ns", [
    ("model", {}, 200), ("model", {"model.link_delay": "5us"}, 3000),
    ("lossless-400g", {}, 0), ("lossless-400g", {}, 10_000),
    ("lossless-400g", {"link.rate": "25Gbps"}, 0),
    ("lossless-400g", {"link.rate": "800Gbps", "model.noise": "3us"}, 0)])
def test_the_delay_is_not_the_testers_or_the_paths(tmp_path, testbed, sets, delay_ns):
    sets = sets | {"model.rp.ets_latency": f"{delay_ns}ns"}
    result = run(tmp_path, "rp/ets-latency", sets, testbed, status=None).result
    delay = (result["measured"] | result["undetermined"])["rp.ets_latency"]
    assert delay["low"] <= delay_ns <= delay["high"]


def test_a_short_trial_bounds_a_delay_that_varies(tmp_path):
    result = run(tmp_path, "rp/ets-latency", {"model.rp.ets_latency": "30us"}).result
    delay = result["undetermined"]["rp.ets_latency"]
    assert 25e3 < delay["low"] <= 30e3 <= delay["high"] < 35e3


@pytest.mark.parametrize("scenario", ["floor", "cut", "limiter-scope"])
def test_a_sender_that_ignores_cnps_is_a_finding(tmp_path, scenario):
    result = run(tmp_path, f"rp/{scenario}", NOISE | {"model.congestion_control": "false"},
                 status=1).result
    assert "does not slow down on CNPs" in result["verdict"]
    assert [finding["role"] for finding in result["findings"]] == ["rp"]
    assert not DEFAULTS.keys() & result["measured"].keys()


def test_large_packets_and_a_short_byte_counter_do_not_hide_the_timer(tmp_path):
    result = run(tmp_path, "rp/recovery",
                 NOISE | {"mtu": 4096, "model.rp.byte_reset": "500KB"}, status=0).result
    assert_measured(result, {"rp.byte_reset": 500e3} | {
        key: DEFAULTS[key] for key in ("rp.increase_period", "rp.ai_rate", "rp.hai_rate")})


LATE_TRAIN = json.dumps(["1ms", *(f"{us}us" for us in range(3000, 6000, 10))])


@pytest.mark.parametrize("load, rules, telling", [
    ("50%", '{ action = "mark"; psn = 2000; psns = 30; },'
            '{ action = "mark"; psn = 50000; psns = 30; }', False),
    ("10%", '{ action = "cnp"; from = "1ms"; period = "400us"; }', False),
    ("10%", '{ action = "cnp"; from = "1ms"; period = "200us"; }', False),
    ("1%", '{ action = "cnp"; from = "1ms"; period = "10us"; }', True),
    ("50%", '{ action = "mark"; psn = 2000; psns = 5000; }', True),
    ("50%", f'{{ action = "cnp"; at = {LATE_TRAIN}; }}', True),
], ids=["short bursts", "steps between", "alpha fades", "dense", "long burst", "late train"])
def test_only_telling_cnps_accuse_a_sender(tmp_path, load, rules, telling):
    file = tmp_path / "cnps.cfg"
    file.write_text(f'role = "rp"; duration = "30ms"; measures = ["rate_floor"]; rules = ({rules});'
                    f'flows = ({{ rate = "{load}"; message = "8KiB"; depth = 64; }});')
    run(tmp_path / "healthy", file, status=0)
    deaf = run(tmp_path / "deaf", file, {"model.congestion_control": "false"}, status=int(telling))
    assert ("does not slow down" if telling else "cannot be told") in deaf.result["verdict"]


@pytest.mark.parametrize("load, telling", [("98%", True), ("80%", False)])
def test_a_lone_cnp_accuses_only_a_sender_that_its_cut_would_slow(tmp_path, load, telling):
    sets = {"flows.rate": load, "flows.message": "1KiB", "flows.depth": 128,
            "model.congestion_control": "false"}
    verdict = run(tmp_path, "rp/cut", sets, status=int(telling)).result["verdict"]
    assert ("does not slow down" if telling else "cannot be told") in verdict


@pytest.mark.parametrize("floor", ["40Gbps", "60Gbps"])
def test_a_floor_near_the_load_accuses_nobody(tmp_path, floor):
    result = run(tmp_path, "rp/floor", NOISE | {"model.rp.min_rate": floor}).result
    assert "well above the least rate" in result["undetermined"]["rp.min_rate"]["reason"]


@pytest.mark.parametrize("scenario, testbed, floor", [
    ("rp/limiter-scope", "model", "25Gbps"), ("rp/limiter-scope", "model", "60Gbps"),
    ("rp/floor", "model", "60Gbps"), ("rp/controller", "lossless-400g", "150Gbps")])
def test_a_floor_above_the_load_is_not_taken_for_deafness(tmp_path, scenario, testbed, floor):
    sets = {"model.rp.min_rate": floor, "flows.rate": "10Gbps" if "400" in testbed else "25%"}
    assert "cannot be told" in run(tmp_path, scenario, sets, testbed).result["verdict"]


@pytest.mark.parametrize("gbps", [80, 97])
def test_a_floor_near_the_links_rate_shows_within_messages(tmp_path, gbps):
    sets = {f"{kind}.rp.min_rate": f"{gbps}Gbps" for kind in ("model", "declared")}
    assert_measured(run(tmp_path, "rp/floor", sets).result, {"rp.min_rate": gbps * 1e9})


def test_a_floor_at_the_links_rate_is_named_as_a_cause_of_deafness(tmp_path):
    ran = run(tmp_path, "rp/floor", {"model.rp.min_rate": "100Gbps"}, status=1)
    assert ran.finding_keys == ["rp.heeds_cnp"]
    assert "rp.min_rate" in ran.result["findings"][0]["evidence"]


@pytest.mark.parametrize("gbps", [25, 70, 95])
def test_a_high_floor_is_one_finding(tmp_path, gbps):
    ran = run_into(tmp_path, "fingerprint", "--role", "rp", status=1,
                   sets={"model.rp.min_rate": f"{gbps}Gbps"})
    assert ran.finding_keys == ["rp.min_rate"]
    assert ran.value("rp.min_rate") == pytest.approx(gbps * 1e9, rel=0.02)


def test_a_fingerprint_fits_nothing_to_a_sender_that_ignores_cnps(tmp_path):
    result = fingerprint(tmp_path, {"model.congestion_control": "false"}, status=1)
    assert "does not slow down on CNPs" in json.dumps(result["findings"])
    assert DEFAULTS.keys() <= result["undetermined"].keys()


@pytest.mark.parametrize("values, scope", [
    # Cuts come faster than packets, and ten steps by time before the first by bytes.
    ((0.5, 1000, 568_000, 75_000, 8_000_000, 20_000_000, 12_500_000, 400_000_000), "dest_ip"),
    # The rate is back at the top, by bytes, before the timer steps again.
    ((0.9, 16_000, 35_500, 1_200_000, 500_000, 1_250_000, 200_000_000, 25_000_000), "qp"),
])
def test_a_fingerprint_measures_extreme_senders(tmp_path, values, scope):
    truth = dict(zip(DEFAULTS, values)) | {"rp.limiter_scope": scope}
    result = fingerprint(tmp_path, blind.model_sets(truth) | NOISE, status=1)
    assert_measured(result, truth)
    assert result["measured"]["rp.ets_latency"]["low"] == 0


@pytest.mark.parametrize("sets, variant, lacking", [
    ({"model.dcqcn": "ns3", "model.rp.decrease_period": "50us",
      "declared.rp.decrease_period": "50us"}, "ns3", {"rp.byte_reset"}),
    ({"model.dcqcn": "sigcomm15"}, "sigcomm15", {"rp.decrease_period"}),
    ({"model.rp.byte_reset": "1TiB", "declared.rp.byte_reset": "1TiB",
      "model.rp.clamp_target": "true"}, "connectx", {"rp.byte_reset", "rp.hai_rate"}),
], ids=["ns3", "sigcomm15", "clamped, with a byte counter that never steps"])
def test_a_variant_is_measured_and_gets_no_figure_for_what_it_lacks(tmp_path, sets, variant,
                                                                    lacking):
    result = fingerprint(tmp_path, sets | NOISE, status=0)
    truth = DEFAULTS | {"rp.controller": "dcqcn", "rp.variant": variant,
                        "rp.clamp_target": variant != "ns3",
                        "rp.decrease_period": 50e3 if variant == "ns3" else 4e3}
    assert_measured(result, {key: value for key, value in truth.items() if key not in lacking})
    assert all(result["undetermined"][key]["does_not_apply"] for key in lacking)


@pytest.mark.parametrize("controller", ["rtt", "window"])
def test_another_controller_is_named_and_is_no_finding(tmp_path, controller):
    result = run(tmp_path, "rp/controller", {"model.rp.controller": controller},
                 testbed="lossless-400g").result
    assert result["measured"]["rp.controller"]["value"] == controller
    assert all(result["undetermined"][key]["does_not_apply"] for key in DEFAULTS)


@pytest.mark.parametrize("sets, status", [({}, 1), ({"declared.rp.controller": "none"}, 0)])
def test_no_congestion_control_is_a_finding_unless_it_is_declared(tmp_path, sets, status):
    done = run(tmp_path, "rp/controller", sets | {"model.rp.controller": "none"}, status=status)
    assert done.value("rp.controller") == "none"


def test_cnps_alone_do_not_accuse_a_sender_that_may_heed_delay(tmp_path):
    result = run(tmp_path, "rp/limiter-scope", {"model.rp.controller": "none", "duration": "3ms"},
                 testbed="lossless-400g", status=3).result
    assert "rp/controller" in result["verdict"]


def test_a_delay_based_sender_gives_its_target(tmp_path):
    target = run(tmp_path, "rp/target-rtt", {"model.rp.controller": "rtt"}).result
    target = (target["measured"] | target["undetermined"])["rp.target_rtt"]
    assert 18e3 < target["low"] <= 20e3 <= target["high"] < 23e3


def test_a_controller_other_than_the_declared_one_is_one_finding(tmp_path):
    result = fingerprint(tmp_path, {"model.rp.controller": "none",
                                    "declared.rp.controller": "dcqcn"}, status=1)
    assert [finding["key"] for finding in result["findings"]] == ["rp.controller"]


def test_a_slow_timer_is_not_taken_for_a_byte_counter(tmp_path):
    # The QPs end soon after their first step, which could as well have come from bytes.
    sets = NOISE | {"model.rp.byte_reset": "off", "model.rp.increase_period": "775us",
                    "declared.rp.increase_period": "775us"}
    file = tmp_path / "steps.cfg"
    file.write_text('role = "rp"; duration = "6ms"; measures = ["recovery"]; flows = ('
                    '{ name = "lone"; stop = "1200us"; }, { name = "deep"; start = "4.8ms"; });'
                    'rules = ({ action = "cnp"; flows = "lone"; at = ["150us"]; },'
                    '{ action = "cnp"; flows = "deep"; period = "250ns"; from = "4950us";'
                    '  until = "4968us"; });')
    result = run(tmp_path / "run", file, sets).result
    assert_measured(result, {"rp.increase_period": 775e3})
    assert "low" not in result["undetermined"]["rp.byte_reset"]


def test_a_floor_above_a_slow_link_accuses_nobody(tmp_path):
    sets = {"link.rate": "500Mbps", "model.rp.min_rate": "1Gbps"}
    assert "cannot be told" in run(tmp_path, "rp/floor", sets).result["verdict"]


def test_cnps_count_from_the_first_packet_and_hold_no_ack_back(tmp_path):
    sets = {"model.tester.clock_offset": "200us", "model.tester.lead": "20us",
            "rules.since": "first_packet", "flows.depth": 4}
    file = tmp_path / "cnps.cfg"
    file.write_text('role = "rp"; duration = "400us"; flows = ({});'
                    'rules = ({ action = "cnp"; at = ["60us"]; });')
    done = run(tmp_path / "run", file, sets)
    data, sent = done.records("model-rx0")["time_ns"], done.records("model-tx0")
    cnp_ns, = sent["time_ns"][sent["opcode"] == CNP]
    assert cnp_ns - data[0] == pytest.approx(60_000, abs=blind.PACKET_NS)
    before = data[data <= cnp_ns]
    assert max(before[1:] - before[:-1]) < 2 * blind.PACKET_NS


def test_fixed_trains_do_not_accuse_a_sender_that_cuts_at_every_cnp(tmp_path):
    scenario = tmp_path / "s.cfg"
    scenario.write_text('base = "rp/cut-gap"; expect = ( { key = "rp.decrease_period"; } );')
    done = run(tmp_path / "run", scenario, {"model.dcqcn": "sigcomm15"})
    assert done.result["coverage"][0]["does_not_apply"] == ["rp.decrease_period"]


@pytest.mark.parametrize("scenario, controller, status", [
    ("rp/floor", "window", 0), ("rp/recovery", "window", 0), ("rp/floor", "none", 1)])
def test_a_declared_window_is_not_held_to_dcqcn(tmp_path, scenario, controller, status):
    done = run(tmp_path / "run", scenario, status=status,
               sets={"model.rp.controller": controller, "declared.rp.controller": "window"})
    assert "differs from" not in done.done.stdout


def test_a_light_class_is_timed_only_while_the_load_lasts(tmp_path):
    sets = {"model.rp.ets_latency": "10us", "duration": "30ms", "flows.background.messages": 2000}
    result = run(tmp_path / "run", "rp/ets-latency", sets, status=None).result
    delay = (result["measured"] | result["undetermined"])["rp.ets_latency"]
    assert delay["low"] <= 10_000 <= delay["high"]


@pytest.mark.parametrize("more, count", [("", 8), ("every = 2;", 4), ("every = 2; limit = 3;", 3)])
def test_a_clocked_cnp_rule_takes_every_nth_of_its_times(tmp_path, more, count):
    (tmp_path / "s.cfg").write_text(f"""role = "rp"; duration = "1ms"; flows = ({{ rate = "1%"; }});
        rules = ({{ action = "cnp"; period = "50us"; from = "200us"; until = "600us";
                    {more} }});""")
    assert run(tmp_path / "run", tmp_path / "s.cfg").result["packets"]["cnp"] == count


@pytest.mark.parametrize("sets", [{"model.link_delay": "50us", "duration": "6ms"},
                                  {"flows.first.depth": 1, "flows.first.message": "16KiB"},
                                  {"flows.first.depth": 1, "flows.first.message": 1024,
                                   "flows.second.start": "3ms", "duration": "6ms"}])
def test_a_class_that_waits_for_its_acks_does_not_accuse_its_nic(tmp_path, sets):
    assert "rp.uses_idle_bandwidth" in run(tmp_path, "rp/ets-shares", sets).result["undetermined"]


@pytest.mark.parametrize("sets", [{"flows.light.message": "64KiB"},
                                  {"flows.light.message": 1024, "flows.light.qps": 64}])
def test_a_fair_share_of_the_link_is_no_ets_latency(tmp_path, sets):
    assert not run(tmp_path, "rp/ets-latency", sets).result["departures"]


@pytest.mark.parametrize("scope", ["qp", "dest_ip"])
def test_qps_to_one_address_give_the_floor_if_only_one_gets_cnps(tmp_path, scope):
    ran = run(tmp_path, "rp/floor", {"flows.qps": 4, "model.rp.limiter_scope": scope})
    assert ran.value("rp.min_rate") == pytest.approx(100e6, rel=0.02)
    assert ran.value("rp.limiter_scope") == scope


def test_qps_that_may_share_a_limiter_give_no_floor(tmp_path):
    sets = {"flows.qps": 4, "model.rp.limiter_scope": "dest_ip", "rules.flow": "any"}
    assert "rp.min_rate" in run(tmp_path / "one", "rp/floor", sets).result["undetermined"]
    apart = run(tmp_path / "apart", "rp/floor", sets | {"flows.receivers": 4})
    assert apart.value("rp.min_rate") == pytest.approx(100e6, rel=0.02)


def test_a_load_that_a_phase_lowers_is_no_answer_to_cnps(tmp_path):
    result = run(tmp_path, "rp/floor", {"model.rp.controller": "none",
                                        "phases": '({ at = "5ms"; rate = "5%"; })'}).result
    assert not {"rp.heeds_cnp", "rp.min_rate"} & set(result["measured"])


def test_a_rate_limit_is_not_taken_for_the_floor(tmp_path):
    ran = run_into(tmp_path, "fingerprint", "--role", "rp", sets={"limits.rate": "30Mbps"},
                   status=3)
    assert "rp.min_rate" not in ran.result["measured"] and not ran.result["departures"]


@pytest.mark.parametrize("sets, other", [
    ({"link.dscp": 34}, 10), ({"link.dscp": 10}, 34), ({"link.dscp": 12, "link.cnp_dscp": 32}, 18),
    ({"link.dscp": 26, "link.priority": 1}, 34)])
def test_the_other_class_is_never_the_fabrics_own(tmp_path, sets, other):
    slow = sets | {"model.rp.ets_latency": "30us"}
    assert run(tmp_path / "rp", "rp/ets-latency", slow).result["departures"]
    latency = run(tmp_path / "e2e", "e2e/class-latency", slow | {"duration": "10ms"})
    assert latency.value("symptom.latency")
    shares = run(tmp_path / "cp", "cp/class-shares", sets).result["measured"]
    assert {key.split(".")[1] for key in shares if key.startswith("transit.dscp")} == {
        f"dscp_{dscp}" for dscp in (sets["link.dscp"], other, sets.get("link.cnp_dscp", 48))}

"""The switch's scenarios and fingerprint, on the model."""
import pytest

from harness import Run, anytest, run, run_into, set_flags

NOISE = {"model.noise": "200ns"}


def fingerprint(folder, sets, statuses=(0, 1)):
    done = anytest("fingerprint", "--role", "cp", *set_flags(NOISE | sets), "-o", folder)
    assert done.returncode in statuses, done.stdout + done.stderr
    return Run(folder, done)


def assert_near(ran, truths, tolerance):
    assert {key: ran.value(key) for key in truths} == pytest.approx(truths, rel=tolerance)


def test_the_marking_curve(tmp_path):
    ran = run(tmp_path, "cp/marking-curve", NOISE)
    assert_near(ran, {"cp.kmax": 1500e3, "cp.pmax": 0.2}, 0.05)
    assert_near(ran, {"cp.kmin": 150e3}, 0.15)
    assert "Marking against queue depth" in (tmp_path / "report.html").read_text()


SMALL = {"model.cp.kmin": "100KB", "model.cp.kmax": "400KB", "model.cp.pmax": 0.5}


@pytest.mark.parametrize("sets", [
    {"link.rate": "400Gbps", "model.cp.rate": "400Gbps", "model.noise": "2us", "duration": "1ms"},
    {"model.cp.scheduler": "voq", "model.switch.group_ports": 1, "duration": "4ms"},
    {"model.switch.paths": 3, "model.switch.spray": "true", "model.link_delay": "4us"},
], ids=["noise", "voq", "spray"])
def test_the_curve_holds_the_truth_in_a_harder_fabric(tmp_path, sets):
    measured = run(tmp_path, "cp/marking-curve", NOISE | SMALL | sets).result["measured"]
    for key, truth in (("cp.kmin", 100e3), ("cp.kmax", 400e3), ("cp.pmax", 0.5)):
        assert 0.7 * truth < measured[key]["low"] <= truth <= measured[key]["high"] < 1.3 * truth


def test_step_marking_has_no_pmax(tmp_path):
    ran = run(tmp_path, "cp/marking-curve", NOISE | SMALL | {"model.cp.kmin": "400KB"})
    assert_near(ran, {"cp.kmin": 400e3, "cp.kmax": 400e3}, 0.02)
    assert ran.result["undetermined"]["cp.pmax"]["does_not_apply"]


def test_a_shared_buffer_has_no_depth_of_its_own(tmp_path):
    sets = {"model.switch.shared_buffer": "true", "duration": "2ms"}
    ran = run(tmp_path, "cp/buffer-depth", sets)
    assert ran.value("cp.shared_buffer")
    assert ran.result["undetermined"]["cp.buffer"]["does_not_apply"]


def test_a_bad_link_is_no_full_buffer(tmp_path):
    ran = run(tmp_path, "cp/buffer-depth", {"model.switch.loss": 0.01, "duration": "1ms"})
    assert "did not overflow" in ran.result["undetermined"]["cp.buffer"]["reason"]


def test_nothing_is_fitted_without_a_queue(tmp_path):
    ran = run(tmp_path, "cp/marking-curve", NOISE | {"phases.rate": "30%", "duration": "1ms"})
    assert "no queue formed" in ran.result["verdict"]
    assert not [key for key in ran.result["measured"] if key.startswith("cp.")]


@pytest.mark.parametrize("point", ["enqueue", "dequeue"])
def test_the_mark_point(tmp_path, point):
    ran = run(tmp_path, "cp/mark-point", NOISE | {"model.cp.mark_point": point})
    assert ran.value("cp.mark_point") == point
    assert ran.value("marking.once_drained") == 0


def test_the_buffer_and_each_codepoint(tmp_path):
    ran = run(tmp_path, "cp/buffer-depth", NOISE | {"model.cp.buffer": "3.5MB"})
    assert_near(ran, {"cp.buffer": 3.5e6}, 0.002)
    table = next(table for table in ran.result["tables"] if "codepoint" in table["title"])
    as_ce = {row[0]: row[2] for row in table["rows"]}
    assert as_ce["not-ect"] == 0 and min(as_ce["ect0"], as_ce["ect1"], as_ce["ce"]) > 0


def test_a_switch_that_drops_before_it_marks_is_a_finding(tmp_path):
    ran = run(tmp_path, "cp/buffer-depth", {"model.cp.kmin": "5MB", "model.cp.kmax": "6MB"},
              status=1)
    assert "without marking first" in ran.result["verdict"]


@pytest.mark.parametrize("scheduler, shares, jain", [("fifo", [1 / 3] * 3, 1),
                                                     ("voq", [0.25, 0.25, 0.5], 8 / 9)])
def test_shares_of_equal_senders(tmp_path, scheduler, shares, jain):
    ran = run(tmp_path, "cp/sender-shares", NOISE | {"model.cp.scheduler": scheduler})
    assert [ran.value(f"share.sender_{n}") for n in range(3)] == pytest.approx(shares, abs=0.015)
    assert ran.value("share.jain_index") == pytest.approx(jain, abs=0.005)


def test_shares_of_weighted_classes_and_the_delay_of_a_strict_one(tmp_path):
    ran = run(tmp_path, "cp/class-shares", {"model.switch.weights": "[1, 1, 1, 3]"})
    assert ran.value("share.dscp_26") / ran.value("share.dscp_10") == pytest.approx(3, rel=0.01)
    assert ran.value("transit.dscp_48.delay_p99") < 200 < ran.value("transit.dscp_26.delay_p50")


@pytest.mark.parametrize("scheduler, group_ports", [("fifo", 2), ("voq", 2), ("voq", 1)])
def test_the_scheduler(tmp_path, scheduler, group_ports):
    ran = run(tmp_path, "cp/scheduler", NOISE | {"model.cp.scheduler": scheduler,
                                                 "model.switch.group_ports": group_ports})
    assert ran.value("cp.scheduler") == scheduler
    assert_near(ran, {"cp.rate": 100e9}, 0.002)


def test_two_paths_are_not_taken_for_a_scheduler(tmp_path):
    ran = run(tmp_path, "cp/scheduler", {"model.switch.paths": 2})
    assert ran.value("cp.scheduler") == "fifo"
    assert ran.result["undetermined"]["cp.rate"]["low"] == pytest.approx(50e9, rel=0.01)


@pytest.mark.parametrize("paths", [1, 2])
def test_source_ports_show_the_paths(tmp_path, paths):
    ran = run(tmp_path, "cp/source-ports", NOISE | {"model.switch.paths": paths})
    assert ran.value("paths.several") == (paths > 1)
    assert ran.value("paths.share_on_one") == pytest.approx(1 / paths, abs=0.2)
    assert ran.value("transit.dscp_26.reordered") == 0


@pytest.mark.parametrize("rate, scheduler, point", [(100e9, "voq", "enqueue"),
                                                    (31e9, "fifo", "dequeue")])
def test_the_fingerprint(tmp_path, rate, scheduler, point):
    truths = {"cp.rate": rate, "cp.buffer": 1.1e6, "cp.kmin": 90e3, "cp.kmax": 700e3}
    choices = {"cp.pmax": 0.5, "cp.scheduler": scheduler, "cp.mark_point": point}
    sets = {f"model.{key}": round(value) for key, value in truths.items()}
    ran = fingerprint(tmp_path, sets | {f"model.{key}": value for key, value in choices.items()}
                      | {"model.switch.group_ports": 1})
    assert_near(ran, truths, 0.05)
    assert_near(ran, choices, 0.1)


def test_filling_the_buffer_can_be_forbidden(tmp_path):
    forbidden = {"limits.fill_buffer": "false"}
    refused = run(tmp_path / "run", "cp/buffer-depth", forbidden, status=2)
    assert "limits.fill_buffer" in refused.done.stderr
    ran = fingerprint(tmp_path / "fingerprint", forbidden | {"model.cp.buffer": "2.2MB"}, (3,))
    assert "cp.buffer is open" in ran.result["verdict"]
    assert_near(ran, {"cp.kmin": 150e3, "cp.kmax": 1500e3, "cp.pmax": 0.2}, 0.1)
    assert ran.result["undetermined"]["cp.buffer"]["low"] > 1500e3
    assert not any(trial["observed"].get("queue", {}).get("lost") for trial in ran.result["trials"])


def test_a_rate_limit_below_the_egress_leaves_the_switch_undetermined(tmp_path):
    ran = run_into(tmp_path, "fingerprint", "--role", "cp", "--set", "limits.rate=10Gbps", status=3)
    for key in ("cp.rate", "cp.buffer", "cp.kmin", "cp.scheduler"):
        assert "no queue formed" in ran.result["undetermined"][key]["reason"]


def test_hardware_must_opt_in_to_filling_the_buffer(tmp_path):
    testbed = tmp_path / "fabric.cfg"
    testbed.write_text("""
        kind = "hardware";
        limits = { rate = "100Gbps"; duration = "1s"; pause = "1ms"; };
        hosts = ({ name = "a"; ports = (
            { name = "in0"; device = "null"; roles = ["cp_sender"]; address = "198.18.1.1"; },
            { name = "in1"; device = "null"; roles = ["cp_sender"]; address = "198.18.1.2"; },
            { name = "out"; device = "null"; roles = ["cp_receiver"]; address = "198.18.1.3"; }
        ); });""")
    command = ("run", "cp/buffer-depth", "--testbed", testbed, "--dry-run")
    assert "limits.fill_buffer" in anytest(*command, status=2).stderr
    anytest(*command, "--set", "limits.fill_buffer=true", status=0)


def test_a_hash_over_two_paths_is_not_taken_for_unfair_shares(tmp_path):
    ran = run(tmp_path, "cp/sender-shares", {"model.switch.paths": 2})
    assert ran.value("share.jain_index") > 0.99


@pytest.mark.parametrize("fill", [True, False])
def test_the_plan_promises_pfc_only_where_the_buffer_may_fill(fill):
    plan = anytest("diagnose", "--dry-run", "--set", f"limits.fill_buffer={str(fill).lower()}",
                   status=0).stdout.split("Ruled out")[0]
    assert [key in plan for key in ("cp.xoff", "cp.headroom", "rp.heeds_pause")] == [fill] * 3


def test_senders_in_another_class_are_no_sign_of_a_voq(tmp_path):
    result = run(tmp_path, "cp/scheduler", {"flows.side.dscp": 34}).result
    assert "cp.scheduler" in result["undetermined"] and not result["departures"]


def test_packets_to_another_port_do_not_count_for_the_egress(tmp_path):
    result = run(tmp_path, "cp/scheduler", {"flows.side.reverse": "true"}).result
    assert 80e9 < result["undetermined"]["cp.rate"]["low"] < 100e9


def test_qps_on_random_source_ports_are_not_counted_as_paths(tmp_path):
    result = run(tmp_path, "cp/scheduler", {"measures": '["total_rate"]'}).result
    assert "cp.paths" not in result["measured"] and "cp.rate" in result["undetermined"]


def test_a_queue_that_dropped_is_not_said_to_have_had_room(tmp_path):
    result = run(tmp_path, "cp/buffer-depth", {"flows.ecn": "ce"}).result
    assert result["measured"]["transit.dscp_26.lost"]["value"] > 0
    assert "did not overflow" not in result["verdict"]


def test_packets_to_another_port_get_no_share_of_the_egress(tmp_path):
    sets = {"flows.notices.reverse": "true", "flows.notices.rate": "5%"}
    assert abs(run(tmp_path, "cp/class-shares", sets).value("share.dscp_26") - 0.5) < 0.01


@pytest.mark.parametrize("scenario, flows", [
    ("cp/one-way-delay", "flows"), ("cp/sender-shares", "flows"),
    ("cp/marking-curve", "flows.side")])
def test_a_closed_loop_is_named_as_the_obstacle(tmp_path, scenario, flows):
    result = run(tmp_path, scenario, {f"{flows}.open_loop": "false"}, status=3).result
    assert "flows.open_loop" in result["verdict"] and "offer more" not in str(result)

"""The receiver's CNP limiter, capacity and slow restart, on the model."""
import pytest

from harness import run, run_into

NOISE = {"model.noise": "200ns"}


def fingerprint(folder, sets, *flags, status):
    return run_into(folder / "run", "fingerprint", "--role", "np", *flags, sets=sets, status=status)


def test_one_mark_draws_one_cnp(tmp_path):
    done = run(tmp_path / "run", "np/one-mark", NOISE | {"model.link_delay": "5us"})
    assert done.value("np.cnps_per_mark") == 1
    assert 10_000 < done.value("np.cnp_latency") < 11_500


@pytest.mark.parametrize("scope", ["qp", "source_ip", "port", "source_qpn"])
def test_the_limiters_scope(tmp_path, scope):
    done = run(tmp_path / "run", "np/limiter-scope", NOISE | {"model.np.limiter_scope": scope})
    assert done.value("np.limiter_scope") == scope
    assert done.value("np.mark_in_gap") == "dropped"


@pytest.mark.parametrize("gap, cnps, words", [("0", 20, "20 CNPs answered 30 CE marks"),
                                              ("50us", 30, "every CE mark was answered")])
def test_the_reason_agrees_with_the_counts(tmp_path, gap, cnps, words):
    (tmp_path / "s.cfg").write_text(f"""role = "np"; duration = "2ms"; measures = ["cnp"];
        flows = ({{ message = 64; ecn = "ce"; }}); repeat = 10;
        sequence = ({{ gap = "50us"; count = 2; }}, {{ gap = "{gap}"; }});""")
    result = run(tmp_path / "run", tmp_path / "s.cfg").result
    assert (result["packets"]["ce"], result["packets"]["cnp"]) == (30, cnps)
    assert words in result["undetermined"]["np.cnp_interval"]["reason"]


def test_silences_shorter_than_the_interval_give_no_scope(tmp_path):
    done = run(tmp_path / "run", "np/limiter-scope", {"model.np.cnp_interval": "3ms"})
    assert "longer silences" in done.result["undetermined"]["np.limiter_scope"]["reason"]


@pytest.mark.parametrize("capacity, scope", [(50_000, "qp"), (900_000, "qp"), (100_000, "port")])
def test_a_cap_on_cnps_is_measured(tmp_path, capacity, scope):
    sets = NOISE | {"model.np.cnp_capacity": capacity, "model.np.limiter_scope": scope}
    entry = run(tmp_path / "run", "np/cnp-capacity", sets).result["measured"]["np.cnp_capacity"]
    assert entry["low"] <= capacity <= entry["high"]
    assert entry["value"] == pytest.approx(capacity, rel=0.05)


def test_one_shared_limiter_is_no_cap(tmp_path):
    done = run(tmp_path / "run", "np/cnp-capacity", NOISE | {"model.np.limiter_scope": "port"})
    assert done.result["undetermined"]["np.cnp_capacity"]["low"] < 250_000


@pytest.mark.parametrize("setting", [False, True])
def test_cnps_on_loss(tmp_path, setting):
    done = run(tmp_path / "run", "np/cnp-on-loss", {"model.np.cnp_on_nak": str(setting).lower()})
    assert done.value("np.cnp_on_nak") is setting


def test_a_rate_limit_costs_the_fingerprint_only_the_limits(tmp_path):
    result = fingerprint(tmp_path, {"limits.rate": "20Gbps"}, status=3).result
    assert result["coverage"][0]["not_determined"] == ["np.cnp_capacity", "np.drain_rate"]
    assert "skipped" not in result["about"]
    assert result["measured"]["np.limiter_scope"]["value"] == "qp"


def test_large_packets_do_not_clear_a_cap_on_cnps(tmp_path):
    run(tmp_path, "np/cnp-capacity", {"mtu": 4096, "model.np.cnp_capacity": "5M/s",
                                      "expect": '({key="np.cnp_capacity";})'}, status=3)


@pytest.mark.parametrize("lossless", ["true", "false"])
def test_a_slow_receiver_is_one_finding_within_the_limit_on_pauses(tmp_path, lossless):
    sets = {"model.np.drain_rate": "30Gbps", "model.switch.pfc": lossless, "model.noise": "2us",
            "limits.pause": "300us"}
    result = fingerprint(tmp_path, sets, status=1).result
    assert [finding["key"] for finding in result["findings"]] == ["np.drain_rate"]
    assert not result["coverage"][0]["not_determined"] and not result["warnings"]
    entry = result["measured"]["np.drain_rate"]
    assert entry["low"] <= 30e9 <= entry["high"]


@pytest.mark.parametrize("limit", ["1us", "50us"])
def test_a_short_limit_on_pauses_makes_no_receiver_seem_dead(tmp_path, limit):
    done = fingerprint(tmp_path, {"limits.pause": limit}, status=None)
    assert "never answered" not in done.done.stdout and done.value("np.cnp_interval")


def test_a_burst_that_the_nic_absorbs_blames_nobody(tmp_path):
    result = run(tmp_path / "run", "np/drain-rate",
                 {"model.np.drain_rate": "50Gbps", "flows.stop": "30us"}).result
    assert "the path may be" in result["undetermined"]["np.drain_rate"]["reason"]


@pytest.mark.parametrize("window", [0, 100])
def test_the_reorder_window(tmp_path, window):
    done = run(tmp_path / "run", "np/reorder-window", NOISE | {"model.np.reorder_window": window})
    assert done.value("np.reorder_window") == window


def test_a_receiver_that_places_out_of_order_is_measured_through_noise(tmp_path):
    sets = {"model.np.reorder_window": 4096, "model.noise": "3us", "model.tester.tick": "500ns",
            "model.np.cnp_on_nak": "true"}
    done = fingerprint(tmp_path, sets, "--testbed", "lossless-400g", status=0)
    assert (done.value("np.reorder_window"), done.value("np.cnp_on_nak")) == (4096, True)
    assert done.value("np.nak_latency") == pytest.approx(2000, rel=0.1)
    assert done.value("np.cnp_interval") == pytest.approx(4000, rel=0.03)


def test_a_step_whose_messages_run_out_shows_no_cap(tmp_path):
    result = run(tmp_path, "np/cnp-capacity", {"flows.4.messages": 2}).result
    assert "np.cnp_capacity" in result["undetermined"] and not result["departures"]


def test_sparse_marks_do_not_clear_the_cnp_capacity(tmp_path):
    run(tmp_path, "np/cnp-capacity", status=3, sets={
        "flows.ecn": "ect0", "rules": '({ action = "mark"; probability = 0.002; })',
        "model.np.cnp_capacity": 1000000, "expect": '({ key = "np.cnp_capacity"; })'})


def test_marks_in_a_row_are_not_lone_ones(tmp_path):
    result = run(tmp_path, "np/cnp-line-rate", {"measures": '["cnp_probes"]'}).result
    assert "np.cnps_per_mark" not in result["measured"]


def test_a_load_that_rises_after_the_acks_that_are_kept_shows_no_limit(tmp_path):
    done = run(tmp_path, "np/drain-rate", {"duration": "30ms", "flows.ack_every": 1,
                                           "flows.rate": "20%",
                                           "phases": '({ at = "28ms"; rate = "100%"; })'})
    assert done.result["undetermined"]["np.drain_rate"]["low"] == pytest.approx(20e9, rel=0.02)


@pytest.mark.parametrize("scenario, key, value", [
    ("np/drain-rate", "np.drain_rate", "30Gbps"), ("np/cnp-capacity", "np.cnp_capacity", 1000000)])
def test_the_sum_of_two_receivers_is_not_given_as_one_nic(tmp_path, scenario, key, value):
    sets = {"flows.receivers": 2, f"model.{key}": value, "link.rate": "100Gbps"}
    result = run(tmp_path, scenario, sets, testbed="lossless-400g").result
    assert key not in result["measured"] and "several receivers" in result["verdict"]

"""Verbs to verbs on the model."""
import h5py
import pytest

from harness import anytest, run

PAYLOAD_SHARE = 1024 / 1106  # of a frame's time on the wire


def test_one_pair_gets_what_the_switch_passes(tmp_path):
    done = run(tmp_path / "run", "e2e/pair")
    assert done.value("e2e.goodput") == pytest.approx(100e9 * PAYLOAD_SHARE, rel=0.02)
    # By Little's law: four messages are under way, or three while one is being replaced.
    assert 3 * 64 * 88.5 < done.value("e2e.completion_p50") < 4 * 64 * 88.5
    assert done.value("e2e.errors") == 0


def test_jains_index_follows_the_senders_shares(tmp_path):
    flows = '({ rate = "10%"; message = "4KiB"; }, ' \
            '{ rate = "30%"; message = "4KiB"; first_sender = 1; })'
    done = run(tmp_path / "run", "e2e/pair", {"flows": flows, "duration": "1ms"})
    assert done.value("e2e.jain_senders") == pytest.approx(4 ** 2 / (2 * (1 + 9)), abs=0.01)


def test_a_healthy_incast_fills_the_link(tmp_path):
    done = run(tmp_path / "run", "e2e/incast")
    assert done.value("e2e.goodput") > 0.85 * 100e9 * PAYLOAD_SHARE
    assert done.value("e2e.errors") == 0 and done.value("symptom.collapse") is False


def test_qps_that_fail_are_a_finding(tmp_path):
    done = run(tmp_path / "run", "e2e/incast", {"flows.retries": 0, "duration": "2ms"}, status=1)
    assert done.value("e2e.errors") > 0
    assert "out of retries" in done.result["findings"][0]["evidence"]


def test_load_delays_a_small_message(tmp_path):
    done = run(tmp_path / "run", "e2e/latency-under-load")
    assert done.value("victim.p99_after") > 2 * done.value("victim.p99_before")


def test_an_incast_names_the_nics_that_a_testbed_lacks(tmp_path):
    done = run(tmp_path / "run", "e2e/incast", testbed="lab", status=2)
    assert 'role "sender"' in done.done.stderr


def test_nics_with_both_roles_are_paired_with_each_other(tmp_path):
    both = {"hosts.nics.roles": '["sender", "receiver"]', "duration": "1ms"}
    done = run(tmp_path / "run", "e2e/pair", both)
    with h5py.File(done.folder / "trace.h5", "r") as trace:
        (flow,) = trace["flows"][:]
        assert (flow["requester_ip"], flow["responder_ip"]) == (b"198.18.0.10", b"198.18.0.11")
    done = anytest("run", "e2e/pair", "--testbed", "lab", "--dry-run", status=2)
    assert "from NIC rxe0 of host guest to itself" in done.stderr


@pytest.mark.parametrize("sets, where", [
    ({"flows.messages": 2}, "undetermined"),
    ({"flows.message": 64, "flows.rate": "1%"}, "measured")])
def test_a_load_that_ends_early_or_is_mostly_headers_is_not_slow(tmp_path, sets, where):
    result = run(tmp_path / "run", "e2e/full-rate", {"duration": "1ms", **sets}).result
    assert "slowness" not in result["verdict"] and "symptom.slow" in result[where]


def test_a_workloads_goodput_is_that_of_its_requests(tmp_path):
    (tmp_path / "s.cfg").write_text(
        'role = "e2e"; duration = "1ms"; flows = ({}); measures = ["goodput"]; workload = {'
        "nodes = ({}, {}); qps = ({ from = 0; to = 1; });"
        "requests = ({ bytes = 64; count = 200; }, { bytes = 65536; count = 100; }); };")
    done = run(tmp_path / "run", tmp_path / "s.cfg", {"duration": "660us"})
    assert done.value("e2e.goodput") == pytest.approx(100e9 * PAYLOAD_SHARE, rel=0.1)


@pytest.mark.parametrize("qps, duration", [(1, "10us"), (1, "96us"), (5, "100us"), (20, "100us")])
def test_the_interval_of_a_short_runs_goodput_holds_the_truth(tmp_path, qps, duration):
    done = run(tmp_path / "run", "e2e/pair", {"flows.qps": qps, "duration": duration})
    goodput = done.result["measured"]["e2e.goodput"]
    assert goodput["low"] <= 100e9 * PAYLOAD_SHARE <= goodput["high"]


@pytest.mark.parametrize("scenario, duration", [("e2e/full-rate", "100us"), ("e2e/pair", "10us")])
def test_a_very_short_run_gives_its_goodput_as_a_range(tmp_path, scenario, duration):
    assert "known only to lie between" in run(tmp_path, scenario,
                                              {"duration": duration}).result["verdict"]


def test_an_incast_too_short_for_its_messages_is_no_collapse(tmp_path):
    ran = run(tmp_path, "e2e/incast", {"duration": "100us"}, "lossless-400g")
    assert "symptom.collapse" in ran.result["undetermined"]

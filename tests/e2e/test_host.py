"""Workers' layers, and findings of role host, on the model, whose host costs are known."""
import h5py
import numpy
import pytest

from harness import COMPLETED, POSTED, VERBS, anytest, run, run_into, set_flags

SUBMIT = 8
PARTS = ("queue", "post", "completion")


def blamed(done):
    assert all(finding["role"] == "host" and finding["evidence"] and finding["next"]
               for finding in done.result["findings"])
    return [(finding["key"], finding["layer"]) for finding in done.result["findings"]]


def layers_from_records(steps, flows):
    """Each completed request's queue wait, post call, completion and total."""
    def by_request(kind, opcode=None):
        return {(row["flow"], row["psn"]): row for row in steps[steps["kind"] == kind]
                if row["flow"] in flows and opcode in (None, row["opcode"])}

    calls, returns = by_request(VERBS, POSTED), by_request(SUBMIT)
    times = numpy.array([(returns[key]["time_ns"] - returns[key]["aux"], calls[key]["time_ns"],
                          returns[key]["time_ns"], end["time_ns"])
                         for key, end in by_request(VERBS, COMPLETED).items()], dtype="int64")
    return dict(zip(PARTS, numpy.diff(times).T), total=times[:, 3] - times[:, 0])


VERBS_IN_TURN = """
role = "rp"; duration = "900us";
flows = (
    { name = "write"; workers = 3; qps = 2; message = 9000; depth = 8; stop = "250us"; },
    { name = "send"; verb = "send"; message = 64; depth = 32; batch = 8; signal_every = 4;
      start = "300us"; stop = "550us"; },
    { name = "read"; verb = "read"; workers = 2; qps = 4; message = 5000; open_loop = true;
      rate = "20%"; start = "600us"; }
);
"""


def test_the_layers_of_every_verb_sum_to_the_total_and_match_the_trace(tmp_path):
    (tmp_path / "verbs.cfg").write_text(VERBS_IN_TURN)
    done = run(tmp_path / "run", tmp_path / "verbs.cfg", {"model.noise": "200ns"})
    steps = done.records("model-verbs")
    assert (numpy.diff(steps["time_ns"].astype("int64")) >= 0).all()
    teams = done.result["observed"]["layers"]
    for team, flows in zip(teams, ([0, 1], [2], [3, 4, 5, 6]), strict=True):
        assert sum(team[part]["mean"] for part in PARTS) == pytest.approx(team["total"]["mean"],
                                                                          abs=0.02)
        for name, times in layers_from_records(steps, flows).items():
            layer = team[name]
            assert (layer["count"], layer["min"], layer["max"]) == (len(times), min(times),
                                                                    max(times))
            assert layer["min"] >= 0 and layer["mean"] == pytest.approx(times.mean(), abs=0.01)
            for key, share in (("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999)):
                exact = numpy.quantile(times, share, method="inverted_cdf")
                assert layer[key] == pytest.approx(exact, rel=1 / 64)
        assert 2000 < team["wire"]["min"] and team["wire"]["p50"] < team["completion"]["p50"]
    assert teams[1]["batch"]["max"] == 8
    # Its five responses take 5418 bytes on the wire.
    assert teams[2]["posted"] == pytest.approx(20e9 * 300e-6 / 8 / 5418, abs=1)


def test_probes_that_yield_to_read_responses_are_no_shortfall(tmp_path):
    assert run(tmp_path, "host/layers", {"flows.verb": "read", "flows.qps": 4}).result["valid"]


def test_a_healthy_host_passes_the_suite(tmp_path):
    sets = {"model.noise": "1us", "model.link_delay": "10us", "link.rate": "200Gbps"}
    anytest("suite", "host", "--testbed", "model", "--device", "sender1", *set_flags(sets),
            "-o", tmp_path, status=0)


@pytest.mark.parametrize("scenario, sets, key, layer, words", [
    ("load", {"model.host.post": "5us"}, "queue_wait", "queue", "too few workers, since 2 keep"),
    ("layers", {"flows.open_loop": "true", "flows.message": 64, "flows.depth": 256,
                "flows.rate": "20%"}, "queue_wait", "queue", "above what its workers can post"),
    ("layers", {"flows.open_loop": "true", "flows.rate": "50%"}, "queue_wait", "queue",
     "at a depth of 4"),
    ("workers", {"model.host.lock": "1us"}, "contention", "post", "the post call grows"),
    ("depth", {"model.host.completion": "30us"}, "slow_completion", "completion",
     "the NIC or the polling"),
    ("signalling", {"model.host.post_each": "2us"}, "batching_futile", "post",
     "signalling is not the bottleneck"),
    ("tail", {"model.host.tail": "200us"}, "long_tail", "completion", "a long tail"),
])
def test_a_pattern_is_named(tmp_path, scenario, sets, key, layer, words):
    done = run(tmp_path, f"host/{scenario}", sets, status=1)
    assert blamed(done) == [(f"host.{key}", layer)]
    assert "the host (model sender0)" in done.result["verdict"] and words in done.result["verdict"]


@pytest.mark.parametrize("scenario, sets, key, words", [
    ("workers", {"model.host.post": "5us", "model.host.lock": "2us"}, "contention", "doubles"),
    ("depth", {"model.host.completion": "30us", "model.link_delay": "10us"}, "slow_completion",
     "a shorter path"),
    ("signalling", {"model.host.post_each": "2us", "model.host.tail": "200us"}, "batching_futile",
     "too unsteady"),
])
def test_a_fault_that_is_half_hidden_is_not_ruled_out(tmp_path, scenario, sets, key, words):
    done = run(tmp_path, f"host/{scenario}", sets, status=3)
    assert words in done.result["undetermined"][f"host.{key}"]["reason"]


def test_a_slow_closed_loop_rules_out_no_tail(tmp_path):
    done = run(tmp_path, "host/tail", {"model.host.tail": "200us", "model.link_delay": "50us"})
    assert "host.long_tail" not in done.result["measured"]


def test_frequent_stalls_are_not_taken_for_a_slow_completion(tmp_path):
    sets = {"model.host.tail": "200us", "model.host.tail_share": 0.2}
    assert blamed(run(tmp_path, "host/tail", sets, status=1)) == [("host.long_tail", "completion")]


def test_a_slow_completion_is_quoted_without_the_stalls_beside_it(tmp_path):
    sets = {"model.host.tail": "300us", "model.host.completion": "30us", "seed": 3}
    assert "takes at least 33" in run(tmp_path, "host/workers", sets, status=1).result["verdict"]


def sweep(folder, axes, sets, status):
    varied = [word for axis in axes for word in ("--vary", axis)]
    return run_into(folder, "sweep", "host/layers", "--testbed", "model", *varied,
                    sets={"duration": "300us", **sets}, status=status)


@pytest.mark.parametrize("axis, sets, key", [
    ("flows.workers=1,8", {"flows.qps": 8, "model.host.lock": "2us"}, "contention"),
    ("flows.batch=1,16", {"flows.depth": 64, "model.host.post_each": "2us"}, "batching_futile"),
])
def test_the_points_of_a_sweep_are_compared(tmp_path, axis, sets, key):
    assert blamed(sweep(tmp_path, [axis], sets, status=1)) == [(f"host.{key}", "post")]


def test_points_that_differ_in_more_than_the_workload_are_not_compared(tmp_path):
    done = sweep(tmp_path, ["flows.workers=1,8", "model.host.post=150ns,5us"], {"flows.qps": 8},
                 status=0)
    assert any("were not compared" in warning for warning in done.result["warnings"])


def test_signalling_that_is_the_bottleneck_is_not_cleared(tmp_path):
    done = run(tmp_path, "host/signalling", {"model.host.reap": "2us"})
    assert done.value("host.signal-16.goodput") > 4 * done.value("host.signal-1.goodput")
    assert done.value("host.batching_futile") is False


def test_a_slow_wire_is_not_taken_for_the_host(tmp_path):
    (tmp_path / "slow.cfg").write_text("""
        role = "rp"; duration = "2ms"; flows = ({ workers = 1; message = 64; depth = 1; });
        rules = ({ action = "delay"; delay = "50us"; });""")
    [team] = run(tmp_path / "run", tmp_path / "slow.cfg").result["observed"]["layers"]
    assert 50000 < team["wire"]["p50"] < team["completion"]["p50"]


def test_without_the_emulator_a_slow_completion_blames_no_one(tmp_path):
    done = run(tmp_path, "host/depth", {"role": "e2e", "model.host.completion": "30us"}, status=3)
    assert "only where the emulator is the peer" in done.result["verdict"]


def test_a_result_timed_before_its_completions_is_invalid(tmp_path):
    sets = {"tester.linger": "10us", "flows.message": "1MiB"}
    done = run(tmp_path, "host/layers", sets, status=3)
    assert not done.result["valid"] and "timed_to_completion" in done.result["verdict"]
    assert "host.goodput" not in done.result["measured"] and "layers" not in done.result["observed"]


def test_a_result_above_the_links_rate_is_invalid(tmp_path):
    """End to end no port of ours sees the traffic. The trace is made to declare a slower link."""
    done = run(tmp_path, "host/layers", {"role": "e2e", "flows.depth": 32})
    with h5py.File(tmp_path / "trace.h5", "r+") as file:
        text = file["trials"][0].decode()
        assert "100Gbps" in text
        file["trials"][0] = text.replace("100Gbps", "025Gbps")
    anytest("analyze", tmp_path, status=3)
    assert not done.result["valid"] and "workers completed" in done.result["verdict"]
    assert done.result["undetermined"]["host.goodput"]["withheld_by"] == "link_rate"


@pytest.mark.parametrize("scenario, sets, words", [
    ("host/layers", {"flows.signal_every": 8}, "signal_every above its depth"),
    ("np/one-mark", {"flows.workers": 2}, "workers drive a NIC"),
])
def test_a_workload_that_cannot_run_is_refused(tmp_path, scenario, sets, words):
    assert words in run(tmp_path, scenario, sets, status=2).done.stderr


def diagnose(folder, sets, *options, status):
    return run_into(folder, "diagnose", "--device", "sender1", *options, sets=sets, status=status)


def test_a_diagnosis_of_latency_finds_the_host(tmp_path):
    sets = {"model.host.lock": "2us"}
    done = diagnose(tmp_path / "run", sets, "--symptom", "latency", status=1)
    assert blamed(done) == [("host.contention", "post")]
    [finding] = done.result["findings"]
    assert finding["device"] == "model sender1"
    assert finding["explains"] == ["latency"] and not finding["incidental"]
    assert "the latency that you asked about" in done.done.stdout
    assert len(done.result["host_coverage"]["in_order"]) == 4
    run(tmp_path / "mended", done.folder / finding["scenario"], status=0)


def test_a_slow_completion_leaves_contention_open(tmp_path):
    sets = {"model.host.lock": "2us", "model.host.completion": "200us"}
    done = diagnose(tmp_path, sets, "--symptom", "latency", status=1)
    assert blamed(done) == [("host.slow_completion", "completion")]
    assert "host.contention" in done.result["host_coverage"]["not_determined"]


def test_a_slow_link_gets_the_time_for_enough_requests(tmp_path):
    """At 10 Mb/s the file's 7 ms would not hold one request."""
    done = run(tmp_path, "host/tail", {"link.rate": "10Mbps"})
    assert done.value("host.conclusive") and done.value("host.long_tail") is False
    assert min(group["posted"] for group in done.result["observed"]["layers"]) >= 12


def test_a_closed_loop_keeps_within_the_labs_nominal_rate():
    said = anytest("run", "host/size", "--testbed", "lab", "--dry-run", status=0).stdout
    assert "Peak rate         9Mbps" in said

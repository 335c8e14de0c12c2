"""A pipeline started by hand: its stages come and go, and its senders keep to their bounds."""
import json
import os
import signal
import socket
import subprocess
import time

import numpy as np
import pytest

from by_hand import Pipeline, Trial
from harness import BIN, SENT, TIMEOUT, TOOLS, VERBS, Run, anytest, run, run_into, wait_for

SCENARIO = "np/cnp-line-rate"
BRIEF = {"duration": "1ms"}
SLOW = 'role = "np"; duration = "1h"; flows = ({ rate = "10Mbps"; });'


def environment(pipeline):
    return {**os.environ, "RUNTIME_DIRECTORY": pipeline.runtime.name}


def stage(pipeline, *words, status=0):
    return anytest("stage", *words, "--name", pipeline.name, status=status,
                   env=environment(pipeline))


def states(pipeline):
    return {each["name"]: each["state"]
            for each in json.loads(stage(pipeline, "list", "--json").stdout)}


def attach(pipeline, folder, sets, status=0):
    return run_into(folder, "run", SCENARIO, "--attach", "--name", pipeline.name, sets=sets,
                    status=status, env=environment(pipeline))


class Bare(Pipeline):
    """The primary alone."""

    def __init__(self, folder):
        super().__init__(folder, stages=())

    def ready(self):
        return True


def test_stages_join_in_any_order_and_are_replaced_under_a_living_primary(tmp_path):
    plain = run(tmp_path / "plain", SCENARIO, BRIEF)
    with Bare(tmp_path) as pipeline:
        assert list(states(pipeline).values()) == ["ready"] + 4 * ["absent"]
        for name in ("logger", "rx"):
            pipeline.launch(name)
        wait_for(lambda: list(states(pipeline).values()).count("ready") == 3)
        stage(pipeline, "start")
        first = attach(pipeline, tmp_path / "first", BRIEF)
        stage(pipeline, "stop", "tx")
        pipeline.processes["rx"].kill()
        wait_for(lambda: states(pipeline)["rx0"] == "dead")
        assert states(pipeline)["tx0"] == "stopped"
        pipeline.launch("tx")
        stage(pipeline, "start", "rx0")
        stage(pipeline, "restart", "logger")
        second = attach(pipeline, tmp_path / "second", BRIEF)
        stage(pipeline, "stop", "primary")
        assert pipeline.processes["primary"].wait(TIMEOUT) == 0
    for each in (first, second):
        assert each.result["valid"] and each.result["measured"] == plain.result["measured"]
        assert np.array_equal(Trial.of(each).records("tx0"), Trial.of(plain).records("tx0"))
        assert len(each.records("model-tx0")) == len(plain.records("model-tx0"))


def test_a_pipeline_outlives_a_run_that_is_killed(tmp_path):
    with Pipeline(tmp_path) as pipeline:
        going = subprocess.Popen([BIN / "anytest", "run", SCENARIO, "--attach", "--name",
                                  pipeline.name, "--set", "duration=10s",
                                  "-o", tmp_path / "killed"], env=environment(pipeline))
        wait_for(lambda: going.poll() is not None or pipeline.ask("status")["phase"] == "run")
        going.kill()
        assert going.wait() == -signal.SIGKILL
        wait_for(lambda: pipeline.ask("status")["phase"] == "flush")
        assert attach(pipeline, tmp_path / "next", BRIEF).result["valid"]


def test_what_cannot_be_done_is_refused_by_name(tmp_path):
    with Pipeline(tmp_path) as pipeline:
        second = subprocess.run([BIN / "anytest-tx", "--name", pipeline.name], text=True,
                                capture_output=True, env=environment(pipeline), timeout=TIMEOUT)
        assert second.returncode == 3 and "tx0 is already running" in second.stderr
        assert "it has primary, tx0" in stage(pipeline, "stop", "tx1", status=2).stderr
        assert '"restart"?' in stage(pipeline, "restrat", status=2).stderr
        assert "launch-stage" in stage(pipeline, "restart", "primary", status=2).stderr
        unknown = anytest("stage", "list", "--name", "nobody", status=2, env=environment(pipeline))
        assert pipeline.name in unknown.stderr
        assert "--name" in anytest("run", SCENARIO, "--attach", status=2).stderr
        assert set(states(pipeline).values()) == {"ready"}
        stage(pipeline, "stop", "verbs")
        missing = attach(pipeline, tmp_path / "out", {**BRIEF, "tester.stop_timeout": 0}, status=3)
        assert "verbs is stopped" in missing.done.stderr


def test_a_stage_of_another_shared_memory_version_is_refused(tmp_path):
    with Bare(tmp_path) as pipeline:
        other = subprocess.run([TOOLS / "shm_other_version", "--name", pipeline.name], text=True,
                               capture_output=True, env=environment(pipeline), timeout=TIMEOUT)
        assert other.returncode == 3 and "shared-memory version" in other.stderr
        assert pipeline.name in other.stderr and states(pipeline)["logger"] == "absent"
        stage(pipeline, "start", "logger")


@pytest.mark.parametrize("fate", ["silent", "gone", "primary frozen", "primary killed"])
def test_traffic_stops_within_a_second_of_losing_its_supervisor(tmp_path, fate):
    with Pipeline(tmp_path, "null", stages=("tx", "rx", "logger")) as pipeline:
        primary = pipeline.processes["primary"]
        pipeline.arm(SLOW)
        pipeline.ask("run")
        wait_for(lambda: pipeline.ask("status") and len(Run(tmp_path).records("null-tx0")))
        asked = time.monotonic_ns()
        heard_ns = pipeline.ask("status")["now_ns"]
        heard_ns += time.monotonic_ns() - asked  # the lease is renewed again after the answer
        if fate == "gone":
            pipeline.link.shutdown(socket.SHUT_RDWR)
        if fate.startswith("primary"):
            primary.send_signal(signal.SIGSTOP if fate.endswith("frozen") else signal.SIGKILL)
        onlooker = socket.socket(socket.AF_UNIX)
        if fate == "silent":
            onlooker.connect(pipeline.link.getpeername())
        for _ in range(13):
            time.sleep(0.1)
            if fate == "silent":
                onlooker.sendall(b'{"op": "status"}\n')
        primary.send_signal(signal.SIGCONT)
        onlooker.close()
    assert int(Run(tmp_path).records("null-tx0")["time_ns"][-1]) - heard_ns < 1e9


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    """Its trials are loaded with a testbed that has no limits, so only the senders know of them."""
    with Pipeline(tmp_path_factory.mktemp("limited"),
                  sets={"limits.rate": "10Gbps", "limits.duration": "20ms"}) as pipeline:
        yield pipeline


def scenario(role, rate, duration="20ms"):
    return (f'role = "{role}"; duration = "{duration}"; '
            f'flows = ({{ rate = "{rate}"; depth = 4; }});')


@pytest.mark.parametrize("role, sender", [("np", "tx0"), ("rp", "verbs")])
def test_the_senders_keep_to_the_limits_whatever_the_plan_says(limited, role, sender):
    def sent(trial):
        rows = trial.records(sender)
        return rows[rows["kind"] == SENT] if role == "np" else rows[
            (rows["kind"] == VERBS) & (rows["opcode"] == 1)]

    fast = limited.trial(scenario(role, "100%"))
    bits = 8 * (fast.counter("tx_bytes") if role == "np" else fast.counter("rx_bytes"))
    assert 10e9 <= bits / 0.020 < 11e9 and fast.counter("limit_holds", sender)
    long = limited.trial(scenario(role, "10Gbps", "30ms"))
    assert 19e6 < sent(long)["time_ns"][-1] < 20e6 and not long.counter("limit_holds")


def test_fillers_count_against_the_limit(tmp_path):
    with Pipeline(tmp_path, sets={"limits.rate": "10Gbps", "tester.pacer": "filler"}) as pipeline:
        trial = pipeline.trial(scenario("np", "1Gbps"))
    assert trial.counter("limit_holds") and trial.counter("tx_bytes") * 8 / 0.020 < 1.1e9
    assert trial.counter("tx_fillers") * 1538 * 8 / 0.020 < 13e9


def test_a_run_that_the_limit_holds_back_says_so(tmp_path):
    sets = {"limits.rate": "10Gbps", "flows.rate": "10Gbps", "rules": '({action = "duplicate";})'}
    held = run(tmp_path, SCENARIO, sets, status=3)
    assert "limits.rate" in held.result["verdict"] and "stimulus_rate" in held.result["verdict"]
    assert held.counter("tx_bytes") * 8 / 0.010 < 12e9

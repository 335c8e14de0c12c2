"""Stages die, hang and are replaced, and no disturbed trial counts."""
import json
import random
import signal

import pytest

import kills
from harness import BIN, Run, anytest, run
from kills import PATIENT, Victim, kill
from tree import Tree

SCENARIO = "np/cnp-line-rate"
SETS = {"duration": "20ms", "tester.ring_records": 32768}
BRIEF = {"duration": "100us", "tester.ring_records": 1024}
ENDLESS = {"duration": "1h", "flows.rate": "1Gbps"}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return run(tmp_path_factory.mktemp("reference"), SCENARIO, SETS)


def broken(done):
    return [row["name"] for row in done.result["invariants"] if not row["held"]]


def sending(victim):
    assert victim.until(victim.is_sending), victim.finish().done.stderr
    return victim.ready_pids()


def test_seeded_kills_change_nothing(tmp_path, reference):
    """On a busy machine, so short a run may end before the first kill."""
    for attempt in range(10):
        with Victim(tmp_path / str(attempt), SCENARIO, {**SETS, **PATIENT}) as victim:
            hit = kills.assault(victim, random.Random(4), 8)
            kills.check(victim.finish(), reference)
        if hit:
            break
    assert hit


def test_each_stage_is_restarted_and_its_trial_run_again(tmp_path):
    with Victim(tmp_path, SCENARIO, ENDLESS) as victim:
        for voided, name in enumerate(["tx0", "rx0", "verbs"], 1):
            assert kill(sending(victim)[name])
            assert victim.until(lambda: len(victim.run.trials()[0]["voided"]) == voided)
        sending(victim)
        assert [stage["restarts"] for stage in victim.stages().values()] == [0, 1, 1, 1, 0]
        victim.process.terminate()
        killed = victim.finish()
    trial, = killed.trials()
    assert [each["disturbed"] for each in trial["voided"]] == [
        ["model-tx0"], ["model-rx0"], ["model-verbs"]]
    assert "tx0 was killed by SIGKILL; restarting it" in killed.done.stderr
    for stream in ("model-tx0", "model-rx0", "model-verbs"):
        assert kills.is_gap(killed.records(stream)).sum() == 1
    assert broken(killed) == ["run_completed"] and trial["hosts"][0]["mbufs"]["held"] == 0
    assert killed.result["packets"]["ce"] == killed.counter("tx_frames")


@pytest.mark.parametrize("limit", ["tester.reruns", "tester.restarts"])
def test_a_trial_that_cannot_be_run_again_has_no_verdict(tmp_path, limit):
    with Victim(tmp_path, SCENARIO, {**ENDLESS, limit: 0}) as victim:
        assert kill(sending(victim)["rx0"])
        killed = victim.finish()
    assert killed.done.returncode == 3 and limit in killed.done.stderr
    assert "invariant no_restart" in killed.done.stdout and "no_restart" in broken(killed)
    assert killed.trials()[0]["disturbed"] == ["model-rx0"]
    assert not killed.result["valid"] and not killed.result["measured"]


def test_a_hung_stage_is_replaced_on_the_wall_clock(tmp_path):
    sets = {**ENDLESS, "flows.rate": "10Mbps", "tester.hang_timeout": "2s"}
    with Victim(tmp_path, SCENARIO, sets, testbed="null") as victim:
        assert kill(sending(victim)["tx0"], signal.SIGSTOP)
        assert victim.until(lambda: victim.run.trials()[0]["voided"])
        sending(victim)
        victim.process.terminate()
        assert "tx0 hung" in victim.finish().done.stderr


def test_a_stage_stopped_on_purpose_stays_so_until_it_is_started(tmp_path):
    with Victim(tmp_path, SCENARIO, {**ENDLESS, "tester.restarts": 0}) as victim:
        before = sending(victim)
        anytest("stage", "stop", "tx", "--name", victim.name, status=0)
        assert victim.until(lambda: victim.run.trials()[0]["disturbed"])
        anytest("stage", "restart", "logger", "--name", victim.name, status=0)
        assert victim.stages()["tx0"]["state"] == "stopped"
        refused = anytest("stage", "stop", "primary", "--name", victim.name, status=2)
        assert "belongs to a run" in refused.stderr
        anytest("stage", "start", "tx", "--name", victim.name, status=0)
        after = sending(victim)
        assert [name for name in before if before[name] != after[name]] == ["tx0", "logger"]


@pytest.mark.parametrize("stage, invariant", [("rx0", "no_restart"), ("logger", "run_completed")])
def test_a_stage_that_is_left_stopped_ends_the_run(tmp_path, stage, invariant):
    with Victim(tmp_path, SCENARIO, {**ENDLESS, "tester.stop_timeout": "500ms"}) as victim:
        sending(victim)
        anytest("stage", "stop", stage, "--name", victim.name, status=0)
        stopped = victim.finish()
    assert stopped.done.returncode == 3 and f"{stage} is stopped" in stopped.done.stderr
    assert invariant in broken(stopped)


def test_a_restart_that_never_attaches_ends_the_run(tmp_path):
    tree = Tree(tmp_path, {"build/bin/anytest-tx": f"""
        [ -e "$0.once" ] && exec sleep 600
        : >"$0.once"; exec "{BIN}/anytest-tx" "$@" """})
    with Victim(tmp_path / "out", SCENARIO, {**ENDLESS, "tester.hang_timeout": "2s"},
                program=tree.bin / "anytest") as victim:
        assert kill(sending(victim)["tx0"])
        killed = victim.finish()
    assert killed.done.returncode == 3 and kills.LOCK_HELD in killed.done.stderr


def test_a_search_goes_on_as_if_nothing_had_happened(tmp_path):
    def results(tree, folder):
        done = tree.run("orchestrator_trials", folder, SCENARIO, "duration=1ms", "duration=20ms",
                        "duration=3ms")
        assert done.returncode == 0, done.stderr
        return [json.loads(line)["measured"] for line in done.stdout.splitlines()]

    # Its first rx dies in the long trial, whether a round takes it one futex call or two.
    mortal = Tree(tmp_path / "a", {"build/bin/anytest-rx": f"""
        [ -e "$0.once" ] && exec "{BIN}/anytest-rx" "$@"
        : >"$0.once"
        ASAN_OPTIONS=detect_leaks=0 exec strace -o "$0.calls" -e trace=futex \\
            -e inject=futex:signal=KILL:when=150 "{BIN}/anytest-rx" "$@" """})
    assert results(mortal, tmp_path / "killed") == results(Tree(tmp_path / "b"), tmp_path / "plain")
    assert "killed by SIGKILL" in (mortal.bin / "anytest-rx.calls").read_text()
    assert [trial["index"] for trial in Run(tmp_path / "killed").trials()] == [0, 1, 2]


def test_a_logger_killed_in_a_write_loses_nothing(tmp_path):
    plain = run(tmp_path / "plain", SCENARIO, BRIEF)
    for call, number in [("pwrite64", 2), ("pwrite64", 7)]:
        killed = kills.kill_logger_at(tmp_path / f"{call}-{number}", call, number, SCENARIO, BRIEF)
        kills.check_logger_kill(killed, plain)


def test_refused_io_uring_falls_back_with_a_notice(tmp_path):
    tree = Tree(tmp_path, {"build/bin/anytest-logger": f"""
        ASAN_OPTIONS=detect_leaks=0 exec strace -o "$0.calls" -e trace=io_uring_setup \\
            -e inject=io_uring_setup:error=EPERM "{BIN}/anytest-logger" "$@" """})
    with Victim(tmp_path / "out", SCENARIO, BRIEF, program=tree.bin / "anytest") as victim:
        done = victim.finish()
    assert done.done.returncode == 0 and "refuses io_uring" in done.done.stderr
    assert done.result["valid"] and done.counter("logger_pwrites")


def test_a_full_disk_ends_the_run_with_its_name(tmp_path):
    tree = Tree(tmp_path, {"build/bin/anytest-logger": f"""
        ASAN_OPTIONS=detect_leaks=0 exec strace -o "$0.calls" -e trace=pwrite64 \\
            -e inject=pwrite64:error=ENOSPC:when=20+ "{BIN}/anytest-logger" "$@" """})
    with Victim(tmp_path / "out", SCENARIO, {**SETS, "tester.io_uring": "false"},
                program=tree.bin / "anytest") as victim:
        full = victim.finish()
    assert full.done.returncode == 3 and "the disk is full" in full.done.stderr
    assert "restarting" not in full.done.stderr and not full.result["valid"]
    kills.check_files_open(full)
    assert len(full.records("model-tx0"))

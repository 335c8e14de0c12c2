"""Any stop takes under 5 s, a frozen process ends its run, and a slow one does not."""
import contextlib
import ctypes
import json
import os
import re
import signal
import subprocess
import threading
import time

import pytest
from scapy.utils import RawPcapNgReader

from by_hand import Pipeline
from going import ENDLESS, SCENARIO, STOP_S
from harness import BIN, TIMEOUT, anytest, run, set_flags, wait_for
from tree import Tree

BRIEF = {"duration": "1ms"}
GENTLE = {**ENDLESS, "flows.rate": "1Mbps"}
HANG_S = 2
IMPATIENT = {"tester.hang_timeout": f"{HANG_S}s"}
PTRACE_ATTACH, WAIT_ALL = 16, 0x40000000


def replaced(tmp_path, program, first):
    """`anytest`, in a tree where that program runs the shell command `first` before its work."""
    script = f'[ "$1" = --list-measures ] || {{ {first}; }}\nexec "{BIN / program}" "$@"'
    return Tree(tmp_path, {f"build/bin/{program}": script}).bin / "anytest"


def has(going, program):
    assert going.process.poll() is None, going.process.communicate()
    return any(words.startswith(program) for words in going.processes().values())


@contextlib.contextmanager
def held(pid):
    """Stops a process as a debugger does, which no signal but SIGKILL overcomes."""
    attached = threading.Event()

    def hold():
        if ctypes.CDLL(None).ptrace(PTRACE_ATTACH, pid, 0, 0) == 0:
            while os.WIFSTOPPED(os.waitpid(pid, WAIT_ALL)[1]):
                attached.set()

    debugger = threading.Thread(target=hold, daemon=True)
    debugger.start()
    wait_for(lambda: attached.is_set() or not debugger.is_alive(), "it did not stop")
    assert attached.is_set(), "this machine forbids ptrace"
    yield
    debugger.join(TIMEOUT)


def assert_nothing_lost(going):
    [trial] = going.run.trials()
    assert trial["complete"] and going.about()["interrupted"]
    for stream in trial["hosts"][0]["streams"]:
        assert len(going.run.records(stream["name"])) == stream["end_row"]
    assert len(going.run.records(trial["hosts"][0]["name"] + "-tx0")) == going.run.counter(
        "tx_frames") > 0


@pytest.mark.parametrize("program, sent", [
    ("anytest-primary", signal.SIGTERM), ("anytest-solo", signal.SIGINT),
    ("anytest host", signal.SIGHUP), ("anytest-tx", signal.SIGINT),
    ("anytest-logger", signal.SIGTERM)])
def test_a_stop_thaws_a_frozen_process_and_loses_nothing(start, program, sent):
    mode = "solo" if program == "anytest-solo" else "processes"
    going = start({**GENTLE, "tester.mode": mode}, testbed="null").await_traffic()
    os.kill(going.pid(program), signal.SIGSTOP)
    time.sleep(0.2)  # records gather in the rings
    going.stop(sent, 3)
    assert_nothing_lost(going)


@pytest.mark.parametrize("program", ["anytest-primary", "anytest host", "anytest-rx"])
def test_a_stop_does_not_wait_for_a_process_that_cannot_be_thawed(start, program):
    going = start(GENTLE, testbed="null").await_traffic()
    rows = len(going.run.records("null-tx0"))
    with held(going.pid(program)):
        going.stop(signal.SIGTERM, 3)
    assert going.about()["interrupted"]
    result = json.loads(anytest("analyze", going.run.folder, "--json").stdout)
    assert result["packets"]["roce"] >= rows


def test_a_second_ctrl_c_does_not_wait_for_a_hung_stage(start):
    going = start(ENDLESS).await_traffic()

    def press_again():
        going.process.send_signal(signal.SIGINT)
        return going.process.poll() is not None

    with held(going.pid("anytest-primary")):
        wait_for(press_again, "it did not hurry")
    assert "anytest analyze" in going.finish(3)
    assert going.about()["interrupted"]


def test_a_stop_cuts_a_long_linger_short_and_does_not_call_the_trial_complete(start):
    """Or the analyzer would blame the device for replies that had no time to come."""
    going = start({**GENTLE, "tester.linger": "60s"}, testbed="null").await_traffic()
    going.stop(signal.SIGTERM, 3)
    assert not going.run.trials()[0]["complete"]
    assert going.run.result["packets"]["roce"] == len(going.run.records("null-tx0")) > 0


def test_a_stop_does_not_wait_for_a_primary_that_neither_starts_nor_listens(start, tmp_path):
    going = start(ENDLESS,
                  program=replaced(tmp_path, "anytest-primary", "trap '' TERM; exec sleep 600"))
    wait_for(lambda: has(going, "sleep"), going.processes)
    assert "before any traffic" in going.stop(signal.SIGTERM, 3)


def test_a_stop_in_a_trial_does_not_wait_for_a_long_analysis(start, tmp_path):
    going = start(GENTLE, testbed="null",
                  program=replaced(tmp_path, "anytest-analyze", "sleep 600")).await_traffic()
    assert "`anytest analyze` can read the trace" in going.stop(signal.SIGTERM, 3)
    assert_nothing_lost(going)


@pytest.mark.parametrize("words", [
    ("run", SCENARIO), ("sweep", SCENARIO, "--vary", "flows.qps=1,2"), ("suite", "np"),
    ("fingerprint",), ("diagnose",), ("doctor",)], ids=lambda words: words[0])
def test_every_command_stops_in_an_analysis(start, tmp_path, words):
    once = f'! mkdir "{tmp_path}/once" || sleep 600'
    going = start(BRIEF if SCENARIO in words else {}, words=words,
                  program=replaced(tmp_path, "anytest-analyze", once))
    wait_for(lambda: has(going, "sleep"), going.processes)
    going.stop(signal.SIGTERM, 3)
    assert going.run.trials()[0]["complete"]


def test_a_stop_does_not_wait_for_a_reader_that_does_not_read(start):
    read_end, write_end = os.pipe()
    going = start(GENTLE, testbed="null", stderr=write_end).await_traffic()
    filler = os.open(f"/proc/self/fd/{write_end}", os.O_WRONLY | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while os.write(filler, b"."):
            continue
    begun = time.monotonic()
    going.process.terminate()
    assert going.process.wait(TIMEOUT) == 3 and time.monotonic() - begun < STOP_S
    going.await_tidy()
    for end in (read_end, write_end, filler):
        os.close(end)


def test_frames_that_a_stop_left_unmerged_are_merged_by_collect(start, tmp_path):
    """A primary that does not exit uses up the time."""
    deaf = f'"{BIN}/anytest-primary" "$@"; trap "" TERM; exec sleep 600'
    going = start({**GENTLE, "tester.pcap": "true"}, testbed="null",
                  program=replaced(tmp_path, "anytest-primary", deaf)).await_traffic()
    assert "`anytest collect` on this run's folder merges them" in going.stop(signal.SIGTERM, 3)
    assert not list(going.run.folder.glob("*.pcapng"))
    for _ in range(2):
        anytest("collect", going.run.folder, status=0)
    [merged] = going.run.folder.glob("*.pcapng")
    assert len(list(RawPcapNgReader(str(merged)))) >= going.run.counter("tx_frames") > 0
    assert not list(going.run.folder.glob("streams/*.frames"))


def test_a_stopped_export_leaves_nothing(tmp_path):
    done = run(tmp_path / "run", SCENARIO, {"duration": "50ms"})
    export = subprocess.Popen([BIN / "anytest", "export", done.folder, "--bundle",
                               tmp_path / "case.tar.gz"])
    wait_for(lambda: list(tmp_path.glob("case*/*/*")) or export.poll() is not None, "none")
    export.terminate()
    assert export.wait(STOP_S) == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == [done.folder]


def test_a_primary_that_was_started_by_hand_does_not_wait_for_a_frozen_stage(tmp_path):
    with Pipeline(tmp_path) as pipeline:
        pipeline.arm('role = "np"; duration = "1s"; flows = ({ rate = "1Mbps"; });')
        pipeline.processes["tx"].send_signal(signal.SIGSTOP)
        pipeline.processes["primary"].terminate()
        try:
            assert pipeline.processes["primary"].wait(STOP_S) == 0
        finally:
            pipeline.processes["tx"].send_signal(signal.SIGCONT)


@pytest.mark.parametrize("program, named", [
    ("anytest-primary", "the primary"), ("anytest-solo", "anytest-solo"),
    ("anytest host", "`anytest host`")])
def test_a_process_that_freezes_in_a_trial_is_named_and_ends_the_run(start, program, named):
    mode = "solo" if program == "anytest-solo" else "processes"
    going = start({**GENTLE, **IMPATIENT, "tester.mode": mode}, testbed="null").await_traffic()
    pid = going.pid(program)
    os.kill(pid, signal.SIGSTOP)
    assert f"host null: {named} is frozen: process {pid} " in going.finish(3)
    assert "frozen" in going.about()["error"] and going.run.result["packets"]["roce"] > 0


@pytest.mark.parametrize("program, named", [
    ("anytest-primary", "the primary"), ("anytest-rx", "the stage rx0"),
    ("anytest-analyze", "anytest-analyze")])
def test_a_process_that_freezes_as_it_starts_is_named_and_ends_the_run(start, tmp_path, program,
                                                                       named):
    going = start({**BRIEF, **IMPATIENT}, program=replaced(tmp_path, program, "kill -STOP $$"))
    assert f"{named} is frozen" in going.finish(3)


def test_an_attached_run_names_a_frozen_primary_and_leaves_it_be(tmp_path):
    with Pipeline(tmp_path, "null", IMPATIENT, stages=("tx", "rx", "logger")) as pipeline:
        attached = subprocess.Popen(
            [BIN / "anytest", "run", SCENARIO, "--attach", "--name", pipeline.name,
             *set_flags(GENTLE), "-o", tmp_path / "run"], stderr=subprocess.PIPE, text=True,
            env={**os.environ, "RUNTIME_DIRECTORY": pipeline.runtime.name})
        wait_for(lambda: pipeline.ask("status")["phase"] == "run", "no trial")
        pipeline.processes["primary"].send_signal(signal.SIGSTOP)
        errors = attached.communicate(timeout=TIMEOUT)[1]
        pipeline.processes["primary"].send_signal(signal.SIGCONT)
        assert attached.returncode == 3 and "the primary is frozen" in errors
        assert pipeline.ready()


def test_a_launchers_frozen_child_is_named_and_ends_the_run(start, tmp_path):
    tree = Tree(tmp_path, {"scripts/lab": 'sleep 600 & [ "$1" = enter ] || kill -STOP $!; wait'})
    going = start(IMPATIENT, testbed="lab", program=tree.bin / "anytest")
    assert re.search("host guest: (sleep|lab) is frozen", going.finish(3))


def test_an_analyzer_that_sleeps_or_is_throttled_is_left_to_finish(start, tmp_path):
    waits = f'while [ ! -e "{tmp_path}/go" ]; do sleep 0.01; done'
    going = start({**BRIEF, **IMPATIENT}, program=replaced(
        tmp_path, "anytest-analyze", f'echo $$ >"{tmp_path}/pid"; sleep {HANG_S + 0.5}; {waits}'))
    wait_for(lambda: has(going, "sleep"), going.processes)
    pid = int((tmp_path / "pid").read_text())
    time.sleep(HANG_S + 0.5)
    for _ in range(2 * HANG_S + 1):  # as cpulimit does
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.5)
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.02)
    (tmp_path / "go").touch()
    going.finish(0)


@pytest.mark.parametrize("whom", ["orchestrator", "all"])
def test_a_suspended_run_goes_on(start, whom):
    """Ctrl-Z reaches the orchestrator alone; a batch system suspends every process."""
    going = start({**GENTLE, **IMPATIENT}).await_traffic()
    pids = sorted(going.processes()) if whom == "all" else [going.process.pid]
    for pid in reversed(pids):
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.05)
    time.sleep(HANG_S + 0.5)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.05)
    time.sleep(0.5)
    going.stop(signal.SIGTERM, 3)
    assert "error" not in going.about() and not going.run.trials()[0].get("voided")

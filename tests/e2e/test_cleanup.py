"""However a run ends, it leaves a readable trace and nothing else."""
import json
import os
import signal
import time
from pathlib import Path

import pytest

from going import CLEAR_UP_S, ENDLESS, SCENARIO
from harness import anytest, wait_for
from tree import Tree


@pytest.mark.parametrize("mode", ["processes", "solo"])
def test_a_finished_run_leaves_nothing(start, mode):
    going = start({"duration": "1ms", "tester.mode": mode})
    going.finish(0)
    assert [host["mode"] for host in going.about()["hosts"]] == [mode]
    assert not going.about()["interrupted"]


@pytest.mark.parametrize("sent, testbed", [(signal.SIGINT, "model"), (signal.SIGINT, "null"),
                                           (signal.SIGTERM, "model"), (signal.SIGHUP, "model")])
def test_a_request_to_stop_keeps_the_trace_and_analyzes_it(start, sent, testbed):
    going = start(ENDLESS, testbed=testbed).await_traffic()
    os.killpg(going.process.pid, sent)
    going.finish(0, 3)
    [trial] = going.run.trials()
    assert going.about()["interrupted"] and "error" not in going.about() and trial["complete"]
    for stream in trial["hosts"][0]["streams"]:
        assert len(going.run.records(stream["name"])) == stream["end_row"]
    assert going.run.result["packets"]["roce"] > 0


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_end_during_start_up_leaves_nothing(start, sent):
    going = start(ENDLESS)
    wait_for(going.files, "no primary")
    os.killpg(going.process.pid, sent)
    going.await_tidy()
    going.finish(-sent if sent == signal.SIGKILL else 3, 0)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_killed_orchestrator_leaves_nothing_but_a_trace(start, kill):
    going = start(ENDLESS).await_traffic()
    kill(going.process.pid, signal.SIGKILL)
    going.await_tidy()
    assert not going.run.trials()[0]["complete"]
    result = json.loads(anytest("analyze", going.run.folder, "--json").stdout)
    assert result["packets"]["roce"] > 0


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_end_while_the_lab_boots_removes_its_folder(start, tmp_path, sent):
    tree = Tree(tmp_path, {"scripts/lab": 'mkdir "$2/$1" && cat >"$2/$1/input"'})
    going = start({}, testbed="lab", program=tree.bin / "anytest")
    wait_for(lambda: len(list(going.scratch.glob("*/*/input"))) == 2, going.leftovers)
    os.killpg(going.process.pid, sent)
    going.await_tidy()


@pytest.mark.parametrize("program, named", [
    ("anytest host", "`anytest host`"), ("anytest-primary", "primary"), ("anytest-tx", "tx0"),
    ("anytest-rx", "rx0"), ("anytest-verbs", "verbs"), ("anytest-logger", "logger")])
def test_a_killed_process_that_is_not_restarted_is_named_and_ends_the_run(start, program, named):
    going = start({**ENDLESS, "tester.restarts": 0}).await_traffic()
    os.kill(going.pid(program), signal.SIGKILL)
    assert f"{named} was killed by SIGKILL" in going.finish(3)
    assert named in going.about()["error"]
    assert len(going.run.records("model-tx0")) > 0
    assert not going.run.result["valid"]


@pytest.fixture
def pair(start, tmp_path):
    """A run in which host a sends, and the primary of host b, which only stands by."""
    testbed = tmp_path / "two.cfg"
    testbed.write_text("""base = "null"; tester = { lease = "2s"; }; hosts = (
        { name = "a"; ports = ({ name = "p"; device = "null"; roles = ["np"];
                                 address = "198.18.0.1"; }); },
        { name = "b"; ports = ({ name = "p"; device = "null"; roles = ["cp_receiver"];
                                 address = "198.18.9.1"; }); });""")
    going = start({**ENDLESS, "flows.rate": "1Mbps"}, testbed=testbed).await_traffic()
    [primary] = [pid for pid in going.processes()
                 if "\0--host\0b\0" in Path(f"/proc/{pid}/cmdline").read_text()]
    return going, primary


def test_a_slow_host_does_not_let_the_lease_of_another_lapse(pair):
    going, primary = pair
    os.kill(primary, signal.SIGSTOP)
    time.sleep(2.5)
    os.kill(primary, signal.SIGCONT)
    going.process.terminate()
    going.finish(3)
    [sender] = [stage["counters"] for stage in going.run.trials()[0]["hosts"][0]["stages"]
                if stage["name"] == "tx0"]
    assert sender["tx_frames"] > 0 and "lease_lapses" not in sender


def test_a_host_that_drops_out_is_named_and_stops_the_others(pair):
    going, primary = pair
    os.kill(primary, signal.SIGKILL)
    assert "host b: the stage primary was killed" in going.finish(3)


def test_a_terminated_host_says_so(start):
    going = start(ENDLESS).await_traffic()
    os.kill(going.pid("anytest host"), signal.SIGTERM)
    assert "stopped by SIGTERM" in going.finish(3)


def test_the_next_run_sweeps_up_when_nobody_was_left_to(start, tmp_path):
    going = start(ENDLESS).await_traffic()
    host = going.pid("anytest host")
    os.kill(host, signal.SIGSTOP)
    going.process.kill()
    os.kill(host, signal.SIGKILL)
    wait_for(lambda: not going.processes(), going.processes, CLEAR_UP_S)

    def swept():
        anytest("run", SCENARIO, "--set", "duration=1ms", status=0, cwd=tmp_path)
        return not going.files()

    wait_for(swept, going.files, CLEAR_UP_S)


def test_a_hugepage_file_that_outlives_its_runtime_folder_is_removed(start, tmp_path):
    late = """for at in $(findmnt -nt hugetlbfs -o TARGET); do
                  for own in "$at"/anytest-[0-9]*; do [ ! -O "$own" ] || at=$own; done
                  touch "$at/anytest-$2map_0" && made=yes
              done; echo "made: $made" >&2; exit 3"""
    tree = Tree(tmp_path, {"build/bin/anytest-primary": late})
    anytest("run", SCENARIO, "--set", "duration=1ms", status=0, cwd=tmp_path)  # DPDK's own folder
    assert "made: yes" in start({}, program=tree.bin / "anytest").finish(3)


def test_a_reader_that_has_gone_costs_nothing(start):
    read_end, write_end = os.pipe()
    os.close(read_end)
    going = start({"duration": "1ms"}, stdout=write_end, stderr=write_end)
    os.close(write_end)
    going.finish(0, 3)
    assert going.run.result["valid"] and (going.run.folder / "report.html").exists()


def test_closed_standard_descriptors_cost_nothing(start):
    going = start({"duration": "1ms"}, preexec_fn=lambda: os.closerange(0, 3))
    going.finish(0)
    assert going.run.result["valid"]


def test_a_name_in_use_is_refused_and_its_owner_goes_on(start, tmp_path):
    going = start(ENDLESS, testbed="null").await_traffic()
    refused = anytest("run", SCENARIO, "--name", going.name, "-o", tmp_path / "second", status=2)
    assert going.name in refused.stderr and not (tmp_path / "second").exists()
    going.await_traffic().process.terminate()
    going.finish(0, 3)
    assert "error" not in going.about()


@pytest.mark.parametrize("first, said", [({"op": "status"}, "must be `start`"),
                                         ({"op": "start", "version": "0.0"}, "same version")])
def test_a_host_refuses_a_wrong_start(first, said):
    done = anytest("host", input=json.dumps(first) + "\n", status=3)
    assert said in json.loads(done.stdout)["error"]

"""The `anytest` command line: help, refusals, dry runs and the run folder."""
import json
import os
import pty
import re
import subprocess
import tempfile

import h5py
import pytest

from dumps import fleet, write_tree
from harness import BIN, TIMEOUT, Run, anytest, run, run_into
from tree import Tree

SCENARIO = "np/cnp-line-rate"
BRIEF = ["--set", "duration=1ms"]


def test_version():
    assert re.fullmatch(r"anytest \d+\.\d+\.\d+\n", anytest("--version", status=0).stdout)


@pytest.mark.parametrize("command", ["run", "analyze", "list", "help"])
def test_every_command_is_listed_and_explained(command):
    assert f"\n  {command} " in anytest("--help", status=0).stdout
    explained = anytest(command, "--help", status=0).stdout
    assert command in explained
    assert anytest("help", command, status=0).stdout == explained


def test_help_lists_the_keys():
    assert "cnp_interval" in anytest("help", "keys", status=0).stdout


def test_list_shows_questions_and_testbeds_from_any_folder(tmp_path):
    listing = anytest("list", status=0, cwd=tmp_path).stdout
    assert re.search(rf"^  {SCENARIO} +\w", listing, re.M)
    assert re.search(r"^  model +\w", listing, re.M)


@pytest.mark.parametrize("words, said", [
    ([], "Usage"),
    (["rnu"], 'did you mean "run"'),
    (["analyse", "x"], 'did you mean "analyze"'),
    (["--verison"], 'did you mean "--version"'),
    (["frobnicate"], "anytest --help"),
    (["help", "key"], 'did you mean "keys"'),
    (["list", "more"], 'unexpected argument "more"'),
    (["run"], "anytest list"),
    (["run", "np/cnp-line-rat"], SCENARIO),
    (["run", SCENARIO, "lab"], 'unexpected argument "lab"'),
    (["run", SCENARIO, "--testbd=lab"], 'did you mean "--testbed"'),
    (["run", SCENARIO, "--testbed"], "--testbed needs a value"),
    (["run", SCENARIO, "--testbed", "absent.cfg"], "absent.cfg"),
    (["run", SCENARIO, "-o", ""], "-o needs a value"),
    (["run", SCENARIO, "-o", "--dry-run"], "-o needs a value"),
    (["run", SCENARIO, "--dry-run=no"], "takes no value"),
    (["run", SCENARIO, "--name", "a/b"], "cannot name"),
    (["run", SCENARIO, "--set", "duraton=1ms"], "duration"),
    (["run", SCENARIO, "--set", 'measures=["np.cnp_intervall"]'], "did you mean"),
    (["run", SCENARIO, "--set", "limits.duration=1us"], "limits.duration"),
])
def test_bad_input_is_refused_before_anything_is_created(tmp_path, words, said):
    assert said in anytest(*words, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_dry_run_tells_what_would_be_sent_and_creates_nothing(tmp_path):
    told = anytest("run", SCENARIO, "--dry-run", "--testbed=lab", "--set", "flows.dscp=40", "--set",
                   "flows.rate=3Mbps", "--set=duration=2s", "-o", "out", status=0, cwd=tmp_path)
    for fact in ["lab-guest", "198.18.", "DSCP 40", "3Mbps", "2s"]:
        assert fact in told.stdout
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run into an empty folder that exists, with a name that a shell would act on."""
    folder = tmp_path_factory.mktemp("cli") / "-a b $(touch x);µ"
    folder.mkdir()
    return run(folder, SCENARIO, {"duration": "1ms", "model.noise": "137ns"})


def test_a_run_fills_its_folder_and_is_quiet_off_a_terminal(finished):
    for name in ["result.json", "report.html", "trace.h5", "streams/model-tx0.h5",
                 "logs/model-primary.log", "logs/model-tx0.log"]:
        assert (finished.folder / name).is_file()
    assert finished.done.stderr == ""
    [trial] = finished.trials()
    [host] = trial["hosts"]
    assert trial["complete"] and host["stop_ns"] - host["start_ns"] == 1_000_000
    with h5py.File(finished.folder / "trace.h5", "r") as file:
        assert all(file["flows"]["requester_qpn"]) and all(file["flows"]["responder_qpn"])


def trace_text(folder):
    with h5py.File(folder / "trace.h5", "r") as file:
        return b"".join([file["run"][()], *file["trials"][:]])


def test_the_trace_holds_no_setting_of_the_model(finished):
    assert "137ns" in (finished.folder / "config" / "testbed.cfg").read_text()
    trace = trace_text(finished.folder)
    assert b"duration" in trace and b"137ns" not in trace and b"noise" not in trace


def test_the_stored_configuration_repeats_the_run(finished, tmp_path):
    config = finished.folder / "config"
    again = run(tmp_path / "new" / "deep", config / "scenario.cfg", testbed=config / "testbed.cfg")
    assert again.records("model-rx0").tobytes() == finished.records("model-rx0").tobytes()


def test_analyze_is_the_analyzer(finished):
    printed = anytest("analyze", finished.folder, "--json", "--no-files", status=0).stdout
    assert json.loads(printed)["measured"] == finished.result["measured"]


def test_an_earlier_run_is_never_overwritten(finished):
    def contents():
        return {path: path.read_bytes() for path in finished.folder.rglob("*") if path.is_file()}

    before = contents()
    assert "not empty" in anytest("run", SCENARIO, "-o", finished.folder, status=2).stderr
    assert "Not a directory" in anytest("run", SCENARIO, "-o", finished.folder / "trace.h5",
                                        status=2).stderr
    assert contents() == before


def side_by_side(folder, *words):
    runs = [subprocess.Popen([BIN / "anytest", "run", SCENARIO, *BRIEF, *words], cwd=folder,
                             stdout=subprocess.DEVNULL) for _ in range(2)]
    return sorted(process.wait(TIMEOUT) for process in runs)


def test_two_runs_at_once_get_a_folder_each(tmp_path):
    assert side_by_side(tmp_path) == [0, 0]
    first, second = map(Run, (tmp_path / "runs").glob("*-np-cnp-line-rate*"))
    assert first.result["measured"] == second.result["measured"]


def test_two_runs_at_once_cannot_share_a_folder(tmp_path):
    assert side_by_side(tmp_path, "-o", ".") == [0, 2]


def test_a_terminal_gets_a_progress_line_that_is_erased(tmp_path):
    ours, theirs = pty.openpty()
    process = subprocess.Popen([BIN / "anytest", "run", SCENARIO, *BRIEF, "-o", tmp_path],
                               stdout=subprocess.DEVNULL, stderr=theirs,
                               env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # the end of a terminal's output
        while True:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.wait(TIMEOUT) == 0
    assert b"starting" in shown and b"\n" not in shown and shown.endswith(b"\r\033[K")


def without_hugepages(folder, *words):
    """`anytest run` in a mount namespace of its own, from which hugetlbfs is hidden."""
    hide = """for at in $(findmnt -nt hugetlbfs -o TARGET); do mount -t tmpfs none "$at"; done
              exec "$@" """
    unshare = ["unshare", "--mount"] + (["--map-root-user"] if os.geteuid() else [])
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:
        return subprocess.run([*unshare, "sh", "-c", hide, "sh", BIN / "anytest", "run", SCENARIO,
                               *BRIEF, "-o", folder, *words], capture_output=True, text=True,
                              timeout=TIMEOUT, env={**os.environ, "RUNTIME_DIRECTORY": runtime})


def test_without_hugepages_auto_falls_back_and_processes_fails(tmp_path):
    fallen = without_hugepages(tmp_path / "auto")
    assert fallen.returncode == 0 and re.search("anytest-solo.*hugepages", fallen.stderr)
    refused = without_hugepages(tmp_path / "processes", "--set", "tester.mode=processes")
    assert refused.returncode == 3 and "hugepages" in refused.stderr


def test_a_primary_that_loses_the_race_for_hugepages_gives_way_to_solo(tmp_path):
    tree = Tree(tmp_path, {"build/bin/anytest-primary": "echo 'all taken' >&2; exit 4"})
    done = tree.run("anytest", "run", SCENARIO, *BRIEF, "-o", tmp_path / "out")
    assert done.returncode == 0 and re.search("anytest-solo.*all taken", done.stderr)


def test_a_stage_that_cannot_start_is_quoted(tmp_path):
    tree = Tree(tmp_path, {"build/bin/anytest-rx": r"printf 'noise\nno \377 port\n' >&2; exit 3"})
    done = tree.run("anytest", "run", SCENARIO, "-o", tmp_path / "out")
    assert done.returncode == 3 and "rx0 exited with status 3: no ? port" in done.stderr


def test_a_failed_launcher_shows_its_log_but_keeps_it_out_of_the_trace(tmp_path):
    tree = Tree(tmp_path, {"scripts/lab": '[ "$1" = guest ] || exec sleep 600; '
                                          'printf "<%s>" "$@" >&2; exit 3'})
    folder = tmp_path / "a b;$c"
    done = tree.run("anytest", "run", SCENARIO, "--testbed", "lab", "--set", "lab.red_min=31337",
                    "--set", "link.vlan=7", "-o", folder)
    assert done.returncode == 3 and "host guest: its launcher exited with status 3" in done.stderr
    for words in [f"<--share><{folder}>", "<--red-min><31337>", "<--vlan><7><-->", "<host>"]:
        assert words in done.stderr
    assert b"31337" not in trace_text(folder)


def test_one_pipeline_serves_many_trials(tmp_path):
    intervals = [4000, 20000, 9000]
    done = Tree(tmp_path).run("orchestrator_trials", tmp_path / "out", SCENARIO,
                              *[f"model.np.cnp_interval={ns}ns" for ns in intervals])
    assert done.returncode == 0, done.stderr
    measured = [json.loads(line)["measured"]["np.cnp_interval"]["value"]
                for line in done.stdout.splitlines()]
    assert measured == pytest.approx(intervals, abs=100)  # one packet time
    assert len({trial["hosts"][0]["stages"][0]["pid"]
                for trial in Run(tmp_path / "out").trials()}) == 1


def test_two_hosts_on_one_machine_start_together(tmp_path):
    testbed = tmp_path / "two.cfg"
    testbed.write_text("""base = "null"; link = { rate = "10Mbps"; }; hosts = (
        { name = "a"; ports = ({ name = "p"; device = "null"; roles = ["cp_sender"];
                                 address = "198.18.0.1"; }); },
        { name = "b"; ports = ({ name = "p"; device = "null"; roles = ["cp_receiver"];
                                 address = "198.18.0.2"; }); });""")
    scenario = tmp_path / "cp.cfg"
    scenario.write_text('role = "cp"; duration = "50ms"; flows = ({ senders = 1; });')
    both = run(tmp_path / "out", scenario, testbed=testbed, status=None)
    [trial] = both.trials()
    assert trial["complete"] and [host["name"] for host in trial["hosts"]] == ["a", "b"]
    assert trial["hosts"][0]["clock_error_ns"] == trial["hosts"][1]["clock_error_ns"] > 0
    assert both.records("a-tx0")["time_ns"].max() > trial["hosts"][0]["start_ns"]


def test_a_folder_whose_name_is_not_utf8(tmp_path):
    odd = tmp_path / os.fsdecode(b"caf\xe9 100%41")
    clean = {"status": 0, "errors": "replace"}
    for words in (("scan", "--testbed", "fleet", "--hosts", "gpu[001-004]"),
                  ("triage", write_tree(odd / "counters", fleet(6, 2)))):
        assert run_into(odd / words[0], *words, **clean).result["findings"] == []

    run_into(odd / "run", "diagnose", "--role", "np", status=3, errors="replace")
    predicted = run_into(tmp_path / "next", "whatif", odd / "run", "np/cnp-line-rate", **clean)
    assert predicted.result["prediction_of"] and (odd / "run" / "twin.cfg").exists()

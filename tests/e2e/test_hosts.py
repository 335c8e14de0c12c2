"""Runs on four hosts that are reached by a real sshd. cluster_timed.py has Slurm and the times."""
import time

import pytest

from cluster import HOSTS, cluster as start_cluster
from cluster_checks import check_dropout, check_whole, packets, scenario
from going import STOP_S
from harness import BIN, RECEIVED, Run, anytest, run as run_here, wait_for
from scapy.utils import RawPcapNgReader

PATIENT = {"tester.lease": "60s", "launch.silence": "60s", "launch.timeout": "120s"}
AWKWARD = "it's a \"dir\" $(touch hacked); `touch hacked` \\ ! * & é"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("ssh"), "ssh") as made:
        yield made


@pytest.fixture(scope="module")
def sets(cluster):
    older = cluster.write("older-anytest", "#!/bin/sh\necho 0.0.1+0123456789ab\n")
    older.chmod(0o755)
    return {**PATIENT, "launch.program": older, "launch.dir": f"/var/tmp/{AWKWARD}"}


@pytest.fixture(scope="module")
def first(cluster, sets):
    before = cluster.frames()
    run = cluster.run(cluster.folder / AWKWARD, scenario(cluster), sets, "--pcap")
    check_whole(cluster, run, before)
    return run


def test_three_senders_reach_a_receiver_across_the_bridge(first):
    assert first.value("transit.dscp_26.lost") == 0
    frames = list(RawPcapNgReader(str(first.folder / "frames.pcapng")))
    assert len(frames) >= 2 * len(packets(first, "sink", RECEIVED)) > 0


def test_another_build_is_passed_over_and_no_shell_reads_a_path(cluster, first):
    for host in HOSTS:
        assert f"host {host}: copying Anytest" in first.done.stderr
        copy, = (cluster.folder / host / AWKWARD).glob("programs/*/bin/anytest-tx")
        assert copy.read_bytes() == (BIN / "anytest-tx").read_bytes()
    assert not list(cluster.folder.rglob("hacked"))


def test_a_sweep_copies_nothing_again_and_bears_a_talkative_login(cluster, first, sets, tmp_path):
    greeting = cluster.write("home/.bashrc", "echo '{\"welcome\": 1}'; echo to the cluster")
    before = cluster.frames()
    run = cluster.run(tmp_path / "run", scenario(cluster), sets, "--vary", "flows.rate=2Mbps,3Mbps",
                      command="sweep")
    greeting.unlink()
    assert "copying" not in run.done.stderr
    check_whole(cluster, run, before)
    assert len(run.trials()) == 2


def test_probes_both_ways_bound_the_clocks(cluster, sets, tmp_path):
    """The hosts share one oscillator, so no clock drifts."""
    run = cluster.run(tmp_path / "run", "cp/one-way-delay", {
        **sets, "launch.program": BIN / "anytest", "launch.dir": cluster.folder / "common",
        "duration": "400ms", "flows.senders": 3, "flows.rate": "1Mbps"})
    assert run.done.returncode == 0, run.done.stdout + run.done.stderr
    assert not (cluster.folder / "common/programs").exists()
    hosts = run.trials()[0]["hosts"]
    for sender in range(3):
        clock = run.result["observed"][f"one_way.sender_{sender}.clock"]
        assert clock["drift_ppm"][0] <= 0 <= clock["drift_ppm"][2]
        bound = hosts[sender]["clock_error_ns"]
        assert clock["offset_ns"][0] <= bound and clock["offset_ns"][2] >= -bound
        assert run.value(f"one_way.sender_{sender}.delay_p50") > 0
    assert all(host["clock_drift_ppm"][0] <= 0 <= host["clock_drift_ppm"][1] for host in hosts)


def test_megabytes_of_records_arrive_as_they_were_written(cluster, sets, tmp_path):
    far = cluster.run(tmp_path / "far", "np/cnp-line-rate", {
        **sets, "launch.ssh_config": cluster.folder / "ssh_config", "hosts.launcher": "ssh",
        "hosts.login": "tester@a", "duration": "8ms"}, testbed="model")
    assert far.done.returncode == 0, far.done.stderr
    near = run_here(tmp_path / "near", "np/cnp-line-rate", {"duration": "8ms"})
    assert near.records("model-tx0").nbytes > 2 << 20
    for stream in ("model-tx0", "model-rx0"):
        assert far.records(stream).tobytes() == near.records(stream).tobytes()


def test_a_host_whose_key_is_unknown_is_named_and_nothing_is_sent(cluster, first, sets, tmp_path):
    before = cluster.frames()
    run = cluster.run(tmp_path / "run", scenario(cluster), {**sets, "hosts.b.login": "198.19.0.11"})
    assert run.done.returncode == 3
    assert "host b: cannot reach it" in run.done.stderr
    assert "Host key verification failed" in run.done.stderr
    assert cluster.frames() == before


def test_a_host_that_cannot_start_is_named_and_its_logs_come_back(cluster, first, sets, tmp_path):
    run = cluster.run(tmp_path / "run", scenario(cluster),
                      {**sets, "hosts.c.ports.p.device": "pcap:absent"})
    assert run.done.returncode == 3 and "host c: " in run.done.stderr
    assert "absent" in "".join(log.read_text() for log in run.folder.glob("logs/c-*"))
    wait_for(lambda: not cluster.programs(), "the end of every program")
    assert cluster.left_folders() == [] and not list(run.folder.glob("uncollected/*"))


def test_a_host_that_drops_out_stops_the_others_and_loses_nothing(cluster, first, sets, tmp_path):
    process = cluster.start(tmp_path / "run", scenario(cluster), {**sets, "duration": "5min"})
    cluster.await_traffic(process)
    early = cluster.user(BIN / "anytest", "collect", tmp_path / "run")
    assert early.returncode == 3 and "still going" in early.stderr
    cluster.admin("kill", "-KILL", *cluster.processes("ssh", "b"))
    check_dropout(cluster, Run(tmp_path / "run", cluster.finish(process)), "b")
    wait_for(lambda: not cluster.programs(), "the end of every program")


def test_a_stop_does_not_wait_for_slow_shipping_and_collect_fetches_the_rest(cluster, sets,
                                                                             tmp_path):
    slow = cluster.write("slow-anytest", f"""#!/bin/bash
        exec "{BIN}/anytest" "$@" > >(while read -r line; do
            echo "$line"; [[ $line != *chunk* ]] || {{ : >"{tmp_path}/shipping"; sleep 4; }}; done)
    """)
    slow.chmod(0o755)
    far = {**sets, "launch.ssh_config": cluster.folder / "ssh_config", "hosts.launcher": "ssh",
           "hosts.login": "tester@a", "duration": "20ms", "launch.program": slow}
    process = cluster.start(tmp_path / "far", "np/cnp-line-rate", far, testbed="model")
    wait_for(lambda: (tmp_path / "shipping").exists() or process.poll() is not None, "shipping")
    [orchestrator] = cluster.processes("anytest", "run")
    cluster.admin("kill", "-TERM", orchestrator)
    begun = time.monotonic()
    done = cluster.finish(process)
    assert time.monotonic() - begun < STOP_S
    assert done.returncode == 3 and "host model keeps its records in " in done.stderr
    assert set(cluster.programs()) <= {"anytest", "slow-anytest"}
    done = cluster.user(BIN / "anytest", "collect", tmp_path / "far", "--set",
                        f"launch.program={BIN / 'anytest'}")
    assert done.returncode == 0 and cluster.left_folders() == [], done.stderr
    near = run_here(tmp_path / "near", "np/cnp-line-rate", {"duration": "20ms"})
    assert Run(tmp_path / "far").records("model-tx0").tobytes() == near.records(
        "model-tx0").tobytes()
    wait_for(lambda: not cluster.programs(), "the end of every program")


@pytest.mark.parametrize("name, word", [("anytest", "host"), ("anytest-primary", "--name")])
def test_a_stop_leaves_nothing_running_on_a_host_that_is_frozen(cluster, first, sets, tmp_path,
                                                                name, word):
    process = cluster.start(tmp_path / "run", scenario(cluster), {**sets, "duration": "5min"})
    cluster.await_traffic(process)
    [orchestrator] = cluster.processes("anytest", "run")
    cluster.admin("kill", "-STOP", cluster.processes(name, word)[0])
    cluster.admin("kill", "-TERM", orchestrator)
    begun = time.monotonic()
    assert cluster.finish(process).returncode == 3 and time.monotonic() - begun < STOP_S
    wait_for(lambda: not cluster.programs(), "the end of every program")
    assert cluster.user(BIN / "anytest", "collect", tmp_path / "run").returncode == 0
    assert len(packets(Run(tmp_path / "run"), "sink", RECEIVED)) >= 300
    assert not cluster.left_folders()


def test_the_default_folder_on_a_host_passes_over_a_link(cluster, sets, tmp_path):
    (cluster.folder / "b/anytest-1000").symlink_to(tmp_path)
    run = cluster.run(tmp_path / "run", "np/cnp-line-rate", {
        **PATIENT, "launch.ssh_config": cluster.folder / "ssh_config", "hosts.launcher": "ssh",
        "hosts.login": "tester@b", "duration": "1ms", "launch.program": BIN / "anytest"},
        testbed="model")
    assert run.done.returncode == 0, run.done.stderr
    assert (cluster.folder / "b/anytest-1000_1/runs").is_dir()
    assert list(tmp_path.iterdir()) == [run.folder]


@pytest.mark.parametrize("launcher, login", [
    ("ssh", "-oProxyCommand=true"), ("ssh", "a;true"), ("ssh", "$(true)"), ("ssh", "me@-a"),
    ("slurm", "a,b"), ("slurm", "a[1-4]"), ("slurm", "./list")])
def test_a_login_that_could_be_more_than_a_name_is_refused(launcher, login):
    done = anytest("run", "np/cnp-line-rate", "--testbed", "null", "--dry-run", "--set",
                   f"hosts.launcher={launcher}", "--set", f"hosts.login={login}", status=2)
    assert "login is" in done.stderr


def test_collect_needs_a_run(tmp_path):
    assert "not a run's folder" in anytest("collect", tmp_path, status=2).stderr
    assert "anytest collect RUN" in anytest("collect", status=2).stderr

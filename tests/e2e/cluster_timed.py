"""make cluster: Slurm, and how soon traffic stops, with the default lease on an idle machine."""
import time

import pytest

from cluster import cluster as start_cluster
from cluster_checks import check_dropout, check_whole, scenario
from harness import BIN, Run, wait_for

STOP_S = 2
LONG = {"duration": "5min"}


@pytest.fixture(scope="module", params=["ssh", "slurm"])
def cluster(request, tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp(request.param), request.param) as made:
        yield made


@pytest.fixture(autouse=True)
def nothing_is_left(cluster):
    yield
    wait_for(lambda: not cluster.programs(), "the end of every program")
    wait_for(cluster.is_up, "the release of every node")


def seconds_until_quiet(cluster, act):
    """From just before `act` to the bridge's last frame from any host."""
    begun = last = time.monotonic()
    act()
    seen = cluster.frames()
    while time.monotonic() - last < STOP_S and last - begun < 10 * STOP_S:
        time.sleep(0.005)
        if cluster.frames() != seen:
            seen, last = cluster.frames(), time.monotonic()
    print(f"\n{cluster.launcher}: the last frame came after {last - begun:.2f} s")
    return last - begun


def test_three_senders_reach_a_receiver(cluster, tmp_path):
    before = cluster.frames()
    check_whole(cluster, cluster.run(tmp_path / "run", scenario(cluster)), before)


def test_a_run_uses_the_allocation_that_it_is_in(cluster, tmp_path):
    through = ["salloc", "--nodes=4"] if cluster.launcher == "slurm" else []
    before = cluster.frames()
    run = cluster.run(tmp_path / "run", scenario(cluster), None,
                      "--vary", "tester.linger=600ms,700ms",
                      command="sweep", through=through)
    assert run.done.returncode == 0, run.done.stderr
    assert len(run.records("sink-rx0")) and len(run.records("sink-rx0.2"))
    assert cluster.frames() != before and cluster.left_folders() == []


@pytest.mark.parametrize("lost", ["b", "sink"])
def test_cutting_a_host_off_stops_all_traffic(cluster, lost, tmp_path):
    process = cluster.start(tmp_path / "run", scenario(cluster), LONG)
    cluster.await_traffic(process)
    took = seconds_until_quiet(cluster, lambda: cluster.cut(lost))
    run = Run(tmp_path / "run", cluster.finish(process))
    cluster.mend(lost)
    assert took < STOP_S
    assert f"host {lost}: it has dropped out" in run.done.stderr
    check_dropout(cluster, run, lost)


def test_ctrl_c_keeps_every_hosts_records(cluster, tmp_path):
    before = cluster.frames()
    process = cluster.start(tmp_path / "run", scenario(cluster), LONG)
    cluster.await_traffic(process)
    cluster.admin("kill", "-INT", *cluster.processes("anytest", "run"))
    check_whole(cluster, Run(tmp_path / "run", cluster.finish(process)), before, status=3)


def test_an_unreachable_host_is_named_and_nothing_is_sent(cluster, tmp_path):
    before = cluster.frames()
    cluster.cut("c")
    run = cluster.run(tmp_path / "run", scenario(cluster), {"launch.timeout": "6s"})
    cluster.mend("c")
    assert run.done.returncode == 3 and "anytest: host c: cannot" in run.done.stderr
    assert cluster.frames() == before


def test_killing_the_orchestrator_stops_all_traffic(cluster, tmp_path):
    process = cluster.start(tmp_path / "run", scenario(cluster), LONG)
    cluster.await_traffic(process)
    pid, = cluster.processes("anytest", "run")
    assert seconds_until_quiet(cluster, lambda: cluster.admin("kill", "-KILL", pid)) < STOP_S
    cluster.finish(process)
    done = cluster.user(BIN / "anytest", "collect", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert len(Run(tmp_path / "run").records("sink-rx0")) >= 300 and cluster.left_folders() == []

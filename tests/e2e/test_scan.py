"""anytest scan: on the fleet model, and with its real launcher and prober on mock hosts."""
import csv
import json
import re
import signal
import subprocess
import threading

import pytest

from harness import BIN, ROOT, TIMEOUT, TOOLS, Run, anytest, run_into, set_flags, wait_for
from mock_fleet import BRIEF, PRELOAD, mock_fleet_host
from mock_host import PORT, reach_by_mock_ssh
from scan_faults import draw

SMALL = {"hosts.name": "gpu[001-048]", "model.fleet.leaf_hosts": 8,
         "hosts.nics": "({ name = nic0; device = model; roles = sender; }, "
                       "{ name = nic1; device = model; roles = sender; })"}
ONE_RAIL = {"hosts.nics": "({ name = nic0; device = model; roles = sender; })"}
SPRAY = {"model.switch.spray": "true"}
NO_LLDP = {"model.fleet.lldp": "false"}
LOSSY_LINK = {"leaf5 spine3": "loss = 0.005"}


def scan(folder, faults=None, sets=None, *flags, status=None):
    entries = ", ".join(f'{{ at = "{at}"; {what}; }}' for at, what in (faults or {}).items())
    keys = {**SMALL, "model.faults": f"({entries})", **(sets or {})}
    return run_into(folder, "scan", "--testbed", "fleet", *set_flags(keys), *flags, status=status)


def named(run):
    return {finding["device"]: finding["key"] for finding in run.result["findings"]}


def flows(run):
    with (run.folder / "flows.csv").open() as file:
        return list(csv.DictReader(file))


def skipped(run):
    return {" ".join(filter(None, [row["hosts"], row.get("nic")])): row["reason"]
            for row in run.result["fleet"]["skipped"]}


@pytest.mark.parametrize("seed, faulty", [(1, True), (2, True), (3, True), (424235, False)])
def test_blind_draws_on_the_whole_fleet(seed, faulty, tmp_path):
    sets, faults = draw(seed, faulty)
    run = run_into(tmp_path, "scan", sets=sets, status=int(faulty))
    assert sorted(named(run)) == sorted(faults)
    assert run.result["verdict"].startswith("Simulated: ") and run.result["about"]["rounds"] <= 40
    assert run.result["about"]["nics"] == 4096 and len(run.result["fleet"]["leaves"]) == 128


@pytest.mark.parametrize("faults, sets, expected", [
    ({"gpu007 nic1": "rate = 0"}, {}, {"gpu007 nic1": "path.outage"}),
    ({"gpu007 nic1": 'delay = "30us"'}, {}, {"gpu007 nic1": "path.latency"}),
    ({"gpu007": "rate = 0.7"}, {}, {"gpu007": "path.slow_flow"}),
    ({"leaf5": "loss = 1"}, {}, {"leaf5": "path.outage"}),
    ({"leaf5": "rate = 0.6", "gpu018 nic0": "loss = 0.01"}, {},
     {"leaf5": "path.slow_flow", "gpu018 nic0": "path.loss"}),
    ({"leaf5 spine3": "loss = 1"}, {}, {"leaf5 spine3": "path.outage"}),
    ({**LOSSY_LINK, "leaf5 spine9": "rate = 0.5"}, {},
     {"leaf5 spine3": "path.loss", "leaf5 spine9": "path.slow_flow"}),
    ({**LOSSY_LINK, "leaf7 spine3": "loss = 0.005"}, {},
     {"leaf5 spine3": "path.loss", "leaf7 spine3": "path.loss"}),
    ({**LOSSY_LINK, "spine7": "rate = 0.5"}, {},
     {"leaf5 spine3": "path.loss", "spine7": "path.slow_flow"}),
    ({"leaf2 spine1": "loss = 0.05"},
     {**ONE_RAIL, "model.fleet.leaf_hosts": 16, "model.fleet.spines": 2,
      "model.fleet.hiccups": 0.3}, {"leaf2 spine1": "path.loss"}),
    ({"leaf5 spine1": 'loss = 0.01; delay = "30us"'}, {"model.fleet.spines": 3},
     {"leaf5 spine1": "path.loss"}),
    (LOSSY_LINK, {"model.fleet.traceroute": "false"}, {"leaf5": "path.loss"}),
    ({"spine7": "loss = 0.01"}, {"model.fleet.traceroute": "false"}, {"unknown": "path.loss"}),
    # Only the flows whose ACKs it kills can be traced, and they go by good spines.
    ({"spine1": "loss = 1"}, {"model.fleet.spines": 3}, {"unknown": "path.outage"}),
    (LOSSY_LINK, SPRAY, {"leaf5": "path.loss"}),
    ({"leaf5 spine3": "loss = 0.002"}, SPRAY, {"leaf5": "path.loss"}),
    ({"leaf5 spine3": "rate = 0.7"}, {**SPRAY, "model.fleet.spines": 4},
     {"leaf5": "path.capacity"}),
    ({"gpu007 nic1": "rate = 0.7", "leaf5": "loss = 0.01"}, NO_LLDP,
     {"gpu007 nic1": "path.slow_flow", "gpu[017-024] nic0": "path.loss"}),
    ({"tor2 spine3": "rate = 0.7", "tor5": "loss = 0.01", "gpu001": "rate = 0.5"},
     {"hosts.nics.leaf": "tor[1-6]"},
     {"tor2 spine3": "path.slow_flow", "tor5": "path.loss", "gpu001": "path.slow_flow"}),
    ({"gpu001 nic1": "rate = 0.5"}, {"hosts.nics.leaf": "tor[1-48]"},
     {"gpu001 nic1": "path.slow_flow"}),
    ({"leaf2": "rate = 0.7"}, {"model.fleet.leaf_hosts": 48}, {"leaf2": "path.slow_flow"}),
    ({"leaf2 spine1": "loss = 0.01"}, {**ONE_RAIL, "model.fleet.leaf_hosts": 24},
     {"leaf1 spine1 leaf2": "path.loss"}),
    ({"leaf1 spine1": "loss = 0.01", "leaf2 spine2": "loss = 0.01"},
     {**ONE_RAIL, "model.fleet.leaf_hosts": 16},
     {"leaf1 spine1": "path.loss", "leaf2 spine2": "path.loss"}),
    ({"gpu002 nic0": "loss = 0.01"}, {**ONE_RAIL, "hosts.name": "gpu[001-003]"},
     {"gpu002 nic0": "path.loss"}),
])
def test_names_all_and_only_what_is_broken(faults, sets, expected, tmp_path):
    assert named(scan(tmp_path, faults, sets, status=1)) == expected


@pytest.mark.parametrize("faults, sets, said", [
    ({}, {"model.fleet.down": "gpu[003-005]", "model.fleet.busy": "gpu040"}, "4 hosts were skip"),
    ({}, NO_LLDP, "the leaves of 96 NICs are unknown"),
    ({"gpu007 nic1": "rate = 0.7"}, {"limits.rate": "40Gbps"}, "limits.rate held the flows"),
    ({}, {"scan.packets": 256}, "too few to show a loss"),
    ({}, {"model.switch.loss": 0.005}, "even the typical flow resends"),
    ({"spine3": "loss = 0.01"}, SPRAY, "even the typical flow between leaves resends"),
    ({"spine1": "loss = 1"}, {**SPRAY, "model.fleet.spines": 1}, "were bad"),
    ({"spine3": 'delay = "30us"'}, {"model.fleet.traceroute": "false"}, "a spine or busy hosts"),
    ({"spine3": "rate = 0.7"}, {**SPRAY, "model.fleet.spines": 4}, "over about 4 uplinks, as with"),
    ({"spine3": "rate = 0.5"}, {**SPRAY, "model.fleet.spines": 4,
                                "model.fleet.traceroute": "false"}, "a slow spine under spraying"),
    ({"leaf5 spine3": "rate = 0.6"}, {"model.fleet.spines": 3,
                                      "model.fleet.uplink_rate": "800Gbps"}, "faster than a NIC"),
    ({}, {"model.fleet.scatter": 0.2}, "path.slow_flow is open"),
    ({}, {"model.fleet.hiccups": 0.2}, "bad"),
    ({"gpu002 nic0": "loss = 1"}, {**ONE_RAIL, "hosts.name": "gpu[001-002]"}, "pin on one end"),
])
def test_blames_nobody_and_is_not_clean(faults, sets, said, tmp_path):
    run = scan(tmp_path, faults, sets, status=3)
    assert said in run.result["verdict"] and not named(run)


@pytest.mark.parametrize("sets, unseen", [
    ({"model.fleet.spines": 4}, []), ({"model.fleet.spines": 8}, []),
    ({**SPRAY, "model.fleet.spines": 4}, []), (SPRAY, ["path.capacity"]),
    ({"model.fleet.uplink_rate": "800Gbps"}, ["path.capacity"]),
    ({"model.fleet.spines": 4, "model.fleet.traceroute": "false"}, ["path.capacity"])])
def test_capacity_is_in_order_only_where_the_uplinks_were_filled(sets, unseen, tmp_path):
    assert scan(tmp_path, {}, sets, status=0).result["coverage"][0]["not_determined"] == unseen


@pytest.mark.parametrize("third, expected", [
    ({"leaf2 spine3": "loss = 0.01"}, ["leaf2 spine3"]),
    ({"leaf2 spine2": "rate = 0.5"}, ["leaf2 spine2 leaf3"])])
def test_three_bad_links_among_four_leaves(third, expected, tmp_path):
    lossy = {"leaf1 spine2": "loss = 0.01", "leaf4 spine2": "loss = 0.01"}
    run = scan(tmp_path, lossy | third,
               {**ONE_RAIL, "hosts.name": "gpu[001-032]", "model.fleet.spines": 4}, status=1)
    assert sorted(named(run)) == sorted([*lossy, *expected]) and not run.result["warnings"]


@pytest.mark.parametrize("hosts", [3, 4, 5])
def test_any_nic_of_a_handful_is_named_without_topology(hosts, tmp_path):
    for nic in (f"gpu00{number} nic0" for number in range(1, hosts + 1)):
        sets = {**ONE_RAIL, **NO_LLDP, "hosts.name": f"gpu[001-00{hosts}]"}
        assert list(named(scan(tmp_path / nic, {nic: "loss = 0.01"}, sets, status=1))) == [nic]


def one_spine(hosts, leaf_hosts, **more):
    return {"hosts.name": f"gpu[001-{hosts:03}]", "model.fleet.leaf_hosts": leaf_hosts,
            "model.fleet.spines": 1, **{f"model.fleet.{key}": more[key] for key in more}}


@pytest.mark.parametrize("fault", ["loss = 0.01", "rate = 0.5"])
@pytest.mark.parametrize("sets", [
    one_spine(5, 2), one_spine(5, 4), one_spine(5, 4, lldp="false"),
    *(one_spine(*size, lldp="false", traceroute="false") for size in ((4, 2), (6, 3), (12, 4)))])
def test_no_nic_is_accused_of_what_the_only_spine_does(sets, fault, tmp_path):
    assert not named(scan(tmp_path, {"spine1": fault}, sets, status=3))


@pytest.mark.parametrize("faults", [{}, {"gpu002 nic0": "rate = 0.6"}])
def test_collisions_that_recur_on_the_only_spine_accuse_nobody(faults, tmp_path):
    run = scan(tmp_path, faults, {**ONE_RAIL, **one_spine(6, 2, lldp="false")})
    assert list(named(run)) == list(faults)


UNTRACED = {"lldp": "false", "traceroute": "false"}


@pytest.mark.parametrize("places, sets", [
    (["spine1"], one_spine(5, 4, **UNTRACED)),
    (["spine1"], {**one_spine(5, 4, **UNTRACED), **SPRAY, "model.fleet.spines": 4}),
    (["leaf5 spine1"], one_spine(5, 2)),
    (["leaf5"], one_spine(5, 2, lldp="false")),
    (["leaf5"], one_spine(5, 2, **UNTRACED)),
    (["leaf5", "leaf6"], {"hosts.name": "gpu[001-017]"}),
    (["gpu005 nic0"], one_spine(5, 2))])
def test_a_nic_alone_under_its_leaf_is_not_told_from_its_path(places, sets, tmp_path):
    run = scan(tmp_path, dict.fromkeys(places, "loss = 0.05"), sets, status=3)
    assert not named(run) and "from a bad leaf, uplink or spine" in run.result["verdict"]


def test_one_mishap_within_a_leaf_does_not_clear_the_spine(tmp_path):
    sets = {**ONE_RAIL, **SPRAY, **one_spine(7, 2, seed=1435), "model.fleet.spines": 2}
    run = scan(tmp_path, {"spine1": "loss = 0.01"}, sets, status=3)
    assert any(flow["kind"] == "near" and flow["outcome"] == "lossy" for flow in flows(run))


def test_two_nics_that_share_a_bad_unknown_leaf_are_not_accused(tmp_path):
    assert not named(scan(tmp_path, {"leaf3": "loss = 0.01"}, one_spine(8, 2, lldp="false"),
                          status=3))


@pytest.mark.parametrize("traceroute", ["true", "false"])
@pytest.mark.parametrize("place", ["gpu008 nic0", "gpu008"])
@pytest.mark.parametrize("fault, key", [("rate = 0", "path.outage"),
                                        ('delay = "30us"', "path.latency")])
def test_a_dead_or_late_nic_is_named_without_leaves(fault, key, place, traceroute, tmp_path):
    sets = {**NO_LLDP, "model.fleet.traceroute": traceroute}
    assert named(scan(tmp_path, {place: fault}, sets, status=1)) == {place: key}


@pytest.mark.parametrize("places", [["gpu077"], ["gpu077", "gpu300"],
                                    ["gpu095 nic0", "gpu300 nic0", "gpu302 nic0"]])
def test_faults_are_named_whole_where_hosts_are_cabled_in_no_order(places, tmp_path):
    faults = ", ".join(f'{{ at = "{at}"; loss = 0.01; }}' for at in places)
    sets = {**NO_LLDP, "model.fleet.shuffled": "true", "model.faults": f"({faults})"}
    assert sorted(named(run_into(tmp_path, "scan", sets=sets, status=1))) == places


@pytest.mark.parametrize("shuffled, nics", [
    ("false", ["gpu008 nic0", "gpu009 nic0", "gpu010 nic0"]), ("true", ["gpu008 nic0"])])
def test_a_partner_under_its_unknown_leaf_is_found_by_the_round_trip(shuffled, nics, tmp_path):
    sets = {**NO_LLDP, "model.fleet.traceroute": "false", "model.fleet.shuffled": shuffled}
    run = scan(tmp_path, dict.fromkeys(nics, "loss = 0.01"), sets, status=1)
    assert sorted(named(run)) == nics


@pytest.mark.parametrize("faults, status", [
    ({}, 0), ({"leaf5 spine3": "rate = 0.25"}, 1), ({"spine3": "rate = 0.25"}, 3)])
def test_a_low_threshold_still_loads_the_uplinks(faults, status, tmp_path):
    run = scan(tmp_path, faults, {**SPRAY, "model.fleet.spines": 4, "scan.slow": 0.5},
               status=status)
    assert status or "lets any flow pass that keeps 50%" in run.result["verdict"]


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_very_noisy_fleet_accuses_nobody(seed, tmp_path):
    sets = {"hosts.name": "gpu[001-128]", "model.fleet.leaf_hosts": 4, "model.fleet.seed": seed,
            "model.fleet.hiccups": 0.2}
    assert not named(scan(tmp_path, {}, sets, status=3))


def test_its_own_collisions_are_no_fault(tmp_path):
    run = scan(tmp_path, {}, {**NO_LLDP, "model.fleet.spines": 4, "model.fleet.leaf_hosts": 16,
                              "model.fleet.hiccups": 0, "model.fleet.shuffled": "true"}, status=3)
    assert sum(flow["outcome"] == "slow" for flow in flows(run)) > 50
    assert not named(run) and run.result["about"]["nics_judged"] == 96


def test_the_source_ports_that_it_names_are_the_bad_ones(tmp_path):
    run = scan(tmp_path, LOSSY_LINK, {"model.fleet.traceroute": "false"}, status=1)
    port, host = re.search(r"source ports (\d+).* from (\S+) nic0 to",
                           run.result["findings"][0]["evidence"]).groups()
    assert [flow["outcome"] for flow in flows(run) if flow["kind"] in ("sweep", "retry")
            and (flow["source_port"], flow["from_host"]) == (port, host)] == ["lossy"] * 3


def test_limits_hold(tmp_path):
    run = scan(tmp_path, {}, {"limits.rate": "10Gbps", "limits.duration": "20ms"}, status=3)
    assert max(int(flow["rate_bps"]) for flow in flows(run)) <= 10e9
    assert max(int(flow["packets"]) for flow in flows(run)) * 4178 * 8 <= 10e9 * 0.02
    run = scan(tmp_path / "gentle", {}, {"limits.fill_buffer": "false"}, status=0)
    assert "load" not in {flow["kind"] for flow in flows(run)}
    assert run.result["coverage"][0]["not_determined"] == ["path.capacity"]


def test_slurms_topology_places_hosts_with_one_nic(tmp_path):
    (tmp_path / "topology.conf").write_bytes(
        b'\xef\xbb\xbfSwitchName=s1 Nodes=gpu[001-016] # rack 1\r\n'
        b'switchname=s2 \\\r\n  nodes="gpu[017-032]" LinkSpeed=1\r\n\r\n'
        b'SwitchName=s3 Level=0 Nodes=gpu[033-048],spare\r\n'
        b'SwitchName=top Level=1 Nodes=gpu[001-048] Switches=s[1-3]')
    sets = {**NO_LLDP, "model.fleet.leaf_hosts": 16, "scan.topology": tmp_path / "topology.conf"}
    run = scan(tmp_path / "one", {"leaf1 spine3": "loss = 0.01"}, {**sets, **ONE_RAIL}, status=1)
    assert named(run) == {"s1 spine3": "path.loss"}
    assert "places hosts" in scan(tmp_path / "two", {}, sets, status=3).result["warnings"][0]


@pytest.mark.parametrize("faults, status", [({}, 3), ({"gpu007 nic0": "rate = 0.7"}, 1)])
def test_a_topology_that_calls_several_leaves_one_is_not_used(faults, status, tmp_path):
    (tmp_path / "topology.conf").write_text("SwitchName=all Nodes=gpu[001-048]\n")
    run = scan(tmp_path / "run", faults, {
        **NO_LLDP, **ONE_RAIL, "model.fleet.leaf_hosts": 16, "model.fleet.spines": 8,
        "scan.topology": tmp_path / "topology.conf"}, status=status)
    assert list(named(run)) == list(faults) and '"all" was not used' in run.done.stdout


def test_the_draft_and_the_report(tmp_path):
    run = scan(tmp_path / "a b", {"gpu007 nic1": "rate = 0.5", **LOSSY_LINK},
               {"model.fleet.busy": "gpu002"}, "--hosts", "gpu[001-040]", status=1)
    command = run.result["fleet"]["next"]
    assert command in run.done.stdout and "gpu007" in (run.folder / "suspects.cfg").read_text()
    subprocess.run(f"{BIN}/{command} --dry-run", shell=True, check=True, timeout=TIMEOUT,
                   stdout=subprocess.DEVNULL)
    leaves = {leaf["leaf"]: leaf for leaf in run.result["fleet"]["leaves"]}
    assert len(leaves) == 10 and leaves["leaf5"]["mark"] == "outlier"
    assert leaves["leaf2"]["marked"] == {"gpu002": "unjudged", "gpu007": "outlier"}
    assert json.loads(anytest("analyze", run.folder, "--json", status=1).stdout) == run.result
    (run.folder / "survey.json").write_text('{"format": 1}')
    assert "is damaged" in anytest("analyze", run.folder, status=2).stderr


def test_a_dry_run_starts_nothing(tmp_path):
    said = anytest("scan", "--hosts", "gpu[001-512]", "--launcher", "slurm", "--dry-run",
                   "--set", "limits.rate=25Gbps", status=0, cwd=tmp_path, env={"PATH": ""}).stdout
    assert "gpu[001-512] (512, by one srun step" in said and "25Gbps from any one NIC" in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words, said", [
    (["--hosts", "gpu[001-"], "has no closing"),
    (["--hosts", "gpu[1-20000]"], "more than 16384"),
    (["--hosts", "a,b;c"], '--hosts has "b;c"'),
    (["--hosts", "a,-oX=y"], '--hosts has "-oX=y"'),
    (["--hosts", "a,a"], "two hosts or more"),
    (["--hosts", "a,root@"], '--hosts has "root@"'),
    (["--hosts", "a,root@b", "--launcher", "slurm"], 'login is "root@b"'),
    (["--hosts", "a:b,a-b"], "two hosts are named a-b"),
    (["--hosts", "a,b", "--launcher", "pdsh"], "choose ssh, slurm or local"),
    (["--testbed", "fleet", "--hosts", "gpu[511-513]"], '"gpu513", which testbed fleet lacks'),
    (["--testbed", "model"], "two hosts or more"),
    (["gpu[1-4]"], "use --hosts"),
    (["--set", "limits.rate=1Mbps"], "raise limits.rate"),
    (["--set", "scan.topology=absent.conf"], "scan.topology is absent.conf"),
    (["--set", f"scan.topology={ROOT}/tests/e2e/harness.py"], "no line with SwitchName="),
])
def test_bad_input_is_explained(words, said, tmp_path):
    assert said in anytest("scan", "--dry-run", *words, status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize("at", ["gpu007 nic9", "leaf99", "leaf1 spine17", "leaf1 leaf2", ""])
def test_a_fault_must_have_a_place(at, tmp_path):
    assert "has no such place" in scan(tmp_path, {at: "loss = 1"}, status=2).done.stderr


class Fleet:
    """Hosts n10 to n31, two under each of three leaves, behind a stand-in for ssh."""

    def __init__(self, folder):
        self.folder = folder
        self.hosts = {number: mock_fleet_host(folder, f"n{number}", number)
                      for number in (10, 11, 20, 21, 30, 31)}
        self.environment, self.sets = reach_by_mock_ssh(folder)
        self.environment.pop("SLURM_JOB_ID", None)
        (folder / "bin/lldpctl").write_text('#!/bin/sh\ncat "$ANYTEST_SYSFS/../lldp"\n')
        (folder / "bin/lldpctl").chmod(0o755)

    def command(self, more="", sets=None):
        return ["scan", "--hosts", f"n[10-11,20-21,30-31]{more}", "-o", self.folder / "run",
                *set_flags({**self.sets, **BRIEF, **(sets or {})})]

    def scan(self, status, more="", sets=None, **mock):
        return Run(self.folder / "run", anytest(*self.command(more, sets), status=status,
                                                env={**self.environment, **PRELOAD, **mock}))


def test_hosts_by_ssh_name_an_uplink_by_its_source_ports(tmp_path):
    run = Fleet(tmp_path).scan(1, "", {"launch.fanout": 2}, MOCK_LOSSY_LEAF="2")
    assert named(run) == {"sw2.example": "path.loss"} and not run.result["simulated"]
    assert {int(flow["source_port"]) % 4 for flow in flows(run)
            if flow["outcome"] == "lossy"} == {0}
    said = anytest("diagnose", "--testbed", run.folder / "suspects.cfg", "--dry-run", status=0)
    assert re.search(r"Host +n2\d \(launcher ssh\)\n +NIC mlx5_0 .*198\.18\.0\.2\d", said.stdout)


def test_hosts_that_are_down_busy_or_drop_out_stop_no_other(tmp_path):
    fleet = Fleet(tmp_path)
    busy, stop = mock_fleet_host(tmp_path, "busy", 12), threading.Event()
    mock_fleet_host(tmp_path, "unplugged", 13).write(PORT, state="1: DOWN")
    mock_fleet_host(tmp_path, "bare", 14).remove("class/infiniband")
    busy.write(f"{PORT}/counters", port_rcv_packets=0)

    def receive():
        for count in range(1, 1 << 30):
            busy.write(f"{PORT}/counters", next=count * 1000)
            (busy.root / PORT / "counters/next").rename(
                busy.root / PORT / "counters/port_rcv_packets")
            if stop.wait(0.005):
                return

    job = threading.Thread(target=receive)
    job.start()
    try:
        run = fleet.scan(1, ",gone[1-2],busy,unplugged,bare", {"limits.rate": "20Gbps"},
                         MOCK_LOSSY_HOST="20", MOCK_DYING_HOST="31")
    finally:
        stop.set()
        job.join()
    assert named(run) == {"n20 mlx5_0": "path.loss"}
    assert skipped(run) == {
        "n31": "it dropped out: exit status 9",
        "gone[1-2]": "it cannot be reached: ssh: connect to host HOST: No route to host",
        "busy": "it is busy: its NICs carry other RDMA traffic",
        "unplugged": "its RoCE device cannot be used: its link is down",
        "bare": "it has no RoCE device"}
    assert max(int(flow["rate_bps"]) for flow in flows(run)) <= 20e9


def test_ctrl_c_gives_no_verdict(tmp_path):
    fleet = Fleet(tmp_path)
    counter = fleet.hosts[10].root / PORT / "hw_counters/packet_seq_err"
    counter.write_text("00\n")
    child = subprocess.Popen([BIN / "anytest", *map(str, fleet.command("", {"scan.ports": 500}))],
                             env={**fleet.environment, **PRELOAD}, stdout=subprocess.DEVNULL)
    wait_for(lambda: counter.read_text() != "00\n" or child.poll() is not None, "the first flow")
    child.send_signal(signal.SIGINT)
    assert child.wait(TIMEOUT) == 3
    assert "was interrupted" in Run(tmp_path / "run").result["verdict"]


# A host, a leaf, and a spine that would route on to 198.18.3.0/24 and fd00:3::/64.
ROUTERS = r"""
mount -t tmpfs none /run
mount --bind hosts /etc/hosts
ip netns add leaf; ip netns add spine
ip link add eth0 type veth peer name down netns leaf
ip -n leaf link add up0 type veth peer name down netns spine
wire() {
    $1 address add 198.18.$3.$4/24 dev $2; $1 address add fd00:$3::$4/64 dev $2 nodad
    $1 link set dev $2 up
}
for router in leaf spine; do
    ip netns exec $router sh -c 'cd /proc/sys/net; echo 0 >ipv6/conf/down/accept_dad
        [ ! -d ipv6/conf/up0 ] || echo 0 >ipv6/conf/up0/accept_dad
        echo 1 | tee ipv4/ip_forward >ipv6/conf/all/forwarding'
done
wire ip eth0 1 2; wire "ip -n leaf" down 1 1; wire "ip -n leaf" up0 2 1
wire "ip -n spine" down 2 2
for net in 198.18.%s.%s fd00:%s::%s; do
    ip route add default via $(printf $net 1 1)
    ip -n leaf route add default via $(printf $net 2 2)
    ip -n spine route add default via $(printf $net 2 1)
done
"$0" eth0 198.18.1.2 198.18.3.2; echo; "$0" eth0 fd00:1::2 fd00:3::2; echo
"$0" eth0 198.18.1.2 198.18.1.1
"""


def test_a_trace_names_the_second_router(tmp_path):
    (tmp_path / "hosts").write_text("198.18.2.2 spine4\nfd00:2::2 spine6\n")
    done = subprocess.run(["unshare", "--user", "--map-root-user", "--net", "--mount", "sh", "-ec",
                           ROUTERS, TOOLS / "probe_trace"], cwd=tmp_path, capture_output=True,
                          text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stderr
    assert [set(part.split()) - {"-"} for part in done.stdout.split("\n\n")] == [
        {"spine4"}, {"spine6"}, set()]


def test_a_leaf_of_several_rails_is_swept_on_one_that_reaches_another(tmp_path):
    def hosts(leaf, *rails):
        return f'{{ name = "{leaf}[1-4]"; nics = (' + ", ".join(
            f'{{ name = "nic{rail}"; device = "model"; roles = ["sender"]; leaf = "{leaf}"; }}'
            for rail in rails) + "); }"

    testbed = tmp_path / "mixed.cfg"
    testbed.write_text(f"""kind = "model"; link = {{ rate = "400Gbps"; }};
        hosts = ({hosts("a", 0, 1)}, {hosts("b", 1)}, {hosts("c", 1)});
        model = {{ faults = ({{ at = "a spine3"; loss = 0.05; }}); }};""")
    run = run_into(tmp_path / "run", "scan", "--testbed", testbed, status=1)
    assert named(run) == {"a spine3": "path.loss"}


def test_a_longer_round_trip_is_not_taken_for_a_lower_rate(tmp_path):
    alone_in_its_leaf = {"hosts.name": "gpu[001-017]", "scan.packets": 64}
    assert not named(scan(tmp_path / "short", {}, alone_in_its_leaf, status=3))
    late = scan(tmp_path / "late", {"gpu007 nic1": 'delay = "2ms"'}, status=1)
    assert named(late) == {"gpu007 nic1": "path.latency"}

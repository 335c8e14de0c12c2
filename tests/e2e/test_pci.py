"""PCI ports, as far as a mock of the driver on a Linux bridge can show. No test asserts a time."""
import os
import shutil
import signal
import socket
import sys

import numpy
import pytest
from scapy.layers.l2 import ARP, Dot1Q, Ether

from harness import SENT, anytest, set_flags, wait_for
from mock_nic import ADDRESSES, DPDK, SCENARIO, TESTBED, Fabric, family

BY_QP = DPDK >= (23, 7)
PINS = DPDK >= (23, 3)
SOLO = {"tester.mode": "solo"}
TWO_TRIALS = ("sweep", "--vary", "seed=1,2")
SEND = """import socket, sys
for to in sys.argv[1:]:
    family = socket.AF_INET6 if ":" in to else socket.AF_INET
    socket.socket(family, socket.SOCK_DGRAM).sendto(bytes(64), (to, 4791))
"""
# Sends frames from the first port's neighbour, and prints the first ARP reply if asked to.
INJECT = """import socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
wire.bind(("s0", 0))
for frame in sys.argv[2:]:
    wire.send(bytes.fromhex(frame))
while sys.argv[1] and (frame := wire.recv(99))[12:22].hex() != "08060001080006040002":
    pass
print(frame.hex() if sys.argv[1] else "")
"""


@pytest.fixture
def fabric(tmp_path):
    made = Fabric(tmp_path)
    yield made
    made.close()


def ports(done, trial=0):
    return done.trials()[trial]["hosts"][0]["pci_ports"]


def invariant(done, name):
    return next(row for row in done.result["invariants"] if row["name"] == name)


def passes(done, trial=0):
    """The last frames may come after the trial's end, if the machine is busy."""
    return 0 < done.counter("rx_frames", trial) <= done.counter("tx_frames", trial)


def refused(done, *words):
    assert done.done.returncode == 3, done.done.stdout
    assert all(word in done.done.stdout for word in words), done.done.stdout


def hex_of(family, *addresses):
    return "".join(socket.inet_pton(family, address).hex() for address in addresses)


def resolve(fabric, *addresses):
    """Linux sends to RoCE's port at each address, and so asks for it. Awaits the last's MAC."""
    fabric.switch.run(sys.executable, "-S", "-c", SEND, *addresses)
    wait_for(lambda: "lladdr" in fabric.switch.run("ip", "neighbour", "show", addresses[-1]),
             pause=0.02)
    return fabric.switch.run("ip", "neighbour")


def test_one_pairs_qps_are_steered_to_their_lanes(fabric):
    def watch(process):
        wait_for(lambda: {"1 lane 0", "1 lane 1"} <= set(fabric.calls("received")))
        process.send_signal(signal.SIGINT)

    done = fabric.while_running(watch, {"flows.qps": 4, "tester.lanes": 2},
                                traits="clock=dpdk schedules lanes=2 no_bth")
    assert all(len(done.records(f"h-rx{lane}")) for lane in (0, 1))
    assert not done.counter("rx_unknown_qp") and not done.counter("rx_foreign")


def test_a_port_takes_its_own_frames_and_answers_arp_beside_the_kernel(fabric):
    def ask(process):
        neighbours = resolve(fabric, "198.18.0.34", "198.18.0.33")
        assert "198.18.0.33 dev br0 lladdr 02:00:00:00:0e:01" in neighbours
        assert "198.18.0.34 dev br0 lladdr" not in neighbours
        wait_for(lambda: {"1 lane 0", "1 lane 1"} <= set(fabric.calls("received"))
                 and "1" in fabric.calls("left"))
        process.send_signal(signal.SIGINT)

    done = fabric.while_running(ask, {"flows.receivers": 2, "tester.lanes": 2},
                                traits="clock=dpdk schedules lanes=2")
    assert done.counter("rx_frames"), done.done.stdout
    assert not any(done.counter(name) for name in ("rx_foreign", "rx_malformed", "rx_unknown_qp"))
    assert all(len(done.records(f"h-rx{lane}")) for lane in (0, 1))
    assert {call.split()[0] for call in fabric.calls("allow") if ",tx_skew=5" in call} == {
        "anytest-primary", "anytest-tx", "anytest-rx", "anytest-logger"}
    assert fabric.calls("set_mtu") == [] and set(fabric.calls("queue")) == {
        "0 node 0 pool 0", "1 node 0 pool 0"}
    rules = [rule for rule in fabric.calls("rule") if rule.startswith("1 group 0")]
    assert rules == [
        f"1 group 0 {'jump 1' if BY_QP else f'queue {lane}'} {'.' * 24}0800{'.' * 24}"
        f"{hex_of(socket.AF_INET, '198.18.0.16', f'198.18.0.{32 + lane}')}....12b7........"
        for lane in (0, 1)]
    assert fabric.calls("flush") == ["0", "1"]
    assert "0" in fabric.calls("scheduled")
    for port in ports(done):
        assert (port["pacer"], port["clock"]) == ("timestamp", "dpdk")
        assert port["schedule_errors"] is None  # only tx_pp makes the driver count them
        assert port["rules_match_qp"] == BY_QP and port["clock_error_ns"] > 0
    assert 'rate = "10Mbps"' in done.trials()[0]["testbed"].partition("limits")[0]


def test_a_routed_vlan_of_ipv6_with_jumbo_frames(fabric):
    sets = {"link.ip": 6, "link.vlan": 100, "link.priority": 5, "link.dscp": 10, "link.mtu": 4096,
            "mtu": 4096, "flows.message": 4096, "flows.qps": 1, "flows.rate": "50%",
            "hosts.ports.gateway_mac": "02:00:00:00:0e:77",
            "hosts.ports.out.mac": "02:00:00:00:0e:77", **SOLO}
    refused(fabric.run(sets=sets), "port in: the MTU of e0 is 1500, and mtu 4096 needs 4176")
    fabric.host.ip("link set e0 mtu 4200", "link set e1 mtu 4200")
    fabric.switch.ip("link set s0 mtu 4200", "link set s1 mtu 4200")
    done = fabric.run("clock=verbs no_bth", sets)
    assert passes(done), done.done.stdout
    assert fabric.calls("configure") == ["0 mtu 4200", "1 mtu 4200"]
    assert fabric.calls("rule")[-1] == (
        f"1 group 0 queue 0 {'.' * 24}8100.06486dd{'.' * 16}"
        f"{hex_of(socket.AF_INET6, 'fd00:18::16', 'fd00:18::32')}....12b7........")
    # To the gateway from the NIC's own MAC, priority 5 in VLAN 100, DSCP 10 and ECT(0).
    assert fabric.calls("sent") == ["0 020000000e77020000000e008100a06486dd62a"]
    assert [(port["pacer"], port["clock"], port["rules_match_qp"]) for port in ports(done)] == [
        ("clock", "verbs", False)] * 2


@pytest.mark.parametrize("version, address", [(4, "198.18.0.33"), (6, "fd00:18::33")])
def test_an_address_in_use_is_left_to_its_owner(fabric, version, address):
    fabric.switch.ip(f"address add {address} dev br0" + " nodad" * (version == 6))
    # An answer ends the probe at once, so a long one costs nothing, and no load can hide it.
    done = fabric.run(sets={"link.ip": version, "tester.address_probe": "10s", **SOLO})
    refused(done, f"port out: its address {address} is in use by 02:00:00:00:00:01")
    assert not fabric.calls("rule") and not fabric.calls("sent")


def test_an_owner_that_turns_up_later_ends_the_run(fabric):
    def claim(_):
        assert "lladdr 02:00:00:00:0e:00" in resolve(fabric, "fd00:18::17")
        fabric.switch.run("sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/br0/ndisc_notify")
        fabric.switch.ip("address add fd00:18::33 dev br0 nodad",
                         "link set br0 address 02:00:00:00:00:02")

    refused(fabric.while_running(claim, {"link.ip": 6, **SOLO}),
            "port out: its address fd00:18::33 is in use by 02:00:00:00:00:0")


def test_only_the_ports_own_vlan_is_answered_or_heeded(fabric):
    def arp(vlan, sender, target):
        mac = "02:00:00:00:00:09"
        return bytes(Ether(src=mac, dst="ff:ff:ff:ff:ff:ff") / Dot1Q(vlan=vlan)
                     / ARP(hwsrc=mac, psrc=sender, pdst=target)).hex()

    def meddle(_):
        reply = fabric.switch.run(
            sys.executable, "-S", "-c", INJECT, "wait", arp(7, "198.18.0.16", "198.18.0.16"),
            arp(7, "198.18.0.8", "198.18.0.16"), arp(100, "198.18.0.9", "198.18.0.17"))
        reply = Ether(bytes.fromhex(reply))[ARP]
        assert (reply.hwsrc, reply.psrc, reply.pdst) == (
            "02:00:00:00:0e:00", "198.18.0.17", "198.18.0.9")
        fabric.switch.run(sys.executable, "-S", "-c", INJECT, "",
                          arp(100, "198.18.0.17", "198.18.0.1"))

    refused(fabric.while_running(meddle, {"link.vlan": 100, **SOLO}),
            "port in: its address 198.18.0.17 is in use by 02:00:00:00:00:09")


def test_dpdk_itself_takes_the_address_of_a_device_that_is_absent(fabric):
    sets = {"hosts.ports.in.device": "fffe:ff:1f.6", "hosts.ports.out.device": "fffe:ff:1f.7,a=1",
            "link.rate": "10Mbps", **SOLO}
    refused(fabric.run(None, sets), "port in: this host has no PCI device fffe:ff:1f.6")


@pytest.mark.parametrize("traits, sets, words", [
    ("unisolable", {}, "refuses isolated mode (no isolation)"),
    ("unruly", {}, "the NIC refused flow rule 1: not such a rule"),
    ("down", {}, "port in: it has no link"),
    ("", {"link.rate": "20Mbps"}, "it runs at 10Mbps, below the link.rate of 20Mbps"),
    ("schedules", {"tester.pacer": "timestamp"}, "by timestamp: its clock cannot be read"),
    ("", {"hosts.ports.member": 2}, "its `member` is 2, but it has 1"),
    ("", {"hosts.ports.in.address": "198.18.0.7"}, "198.18.0.7 is the address of this host's"),
])
def test_an_unfit_port_is_refused_before_any_traffic(fabric, traits, sets, words):
    fabric.host.ip("address add 198.18.0.7/24 dev e0")
    refused(fabric.run(traits, {**sets, **SOLO}), words)
    assert not fabric.calls("sent")


@pytest.mark.parametrize("sets, words", [
    ({"hosts.ports.device": "3b:00.0"}, "0000:3b:00.0 is port in already"),
    ({"hosts.ports.device": "3b:00.0,lacp_by_user=1"}, "takes LACP from the kernel"),
    ({"hosts.ports.in.device": "3b:00.0,fdb_def_rule_en=1"}, "diverts the traffic of the host's"),
    ({"hosts.ports.in.mac": "03:00:00:00:00:01"}, "that is a group's MAC"),
    ({"hosts.ports.mac": "02:00:00:00:00:07"}, "port out of host h has that MAC too"),
    ({"tester.pacer": "filler"}, "set tester.filler to a kind"),
    ({"tester.filler": "vlan"}, "need a tester.filler_vlan"),
    ({"tester.pacer": "filler", "tester.filler": "peer"}, "would load the queue under test"),
])
def test_a_testbed_that_cannot_work_is_refused(tmp_path, sets, words):
    (tmp_path / "t.cfg").write_text(TESTBED)
    (tmp_path / "s.cfg").write_text(SCENARIO)
    done = anytest("run", tmp_path / "s.cfg", "--testbed", tmp_path / "t.cfg", *set_flags(sets),
                   "--dry-run", status=2, env={**os.environ, "ANYTEST_SYSFS": str(tmp_path)})
    assert words in " ".join(done.stderr.split())


def test_a_port_with_other_rdma_traffic_is_opt_in(fabric):
    fabric.sysfs("class/infiniband/mlx5_0/ports/1/counters/port_rcv_packets", 0)
    refused(fabric.run("clock=dpdk busy", SOLO), "mlx5_0 carried", "limits.share_port=true")
    assert passes(fabric.run("clock=dpdk busy", {"limits.share_port": "true", **SOLO}))


def test_fillers_are_tried_before_they_fill_the_wire(fabric):
    done = fabric.run(sets={"tester.filler": "link_local", **SOLO})
    assert passes(done) and ports(done)[0]["pacer"] == "filler", done.done.stdout
    assert done.counter("tx_fillers") > 16 and not done.counter("rx_fillers")
    # This bridge filters no VLAN.
    done = fabric.run(sets={"tester.filler": "vlan", "tester.filler_vlan": 999, **SOLO})
    refused(done, "filler frames came to it, so the fabric does not drop that kind")
    assert not fabric.calls("sent")


def test_timestamps_of_another_clock_void_their_trial_and_not_the_next(fabric):
    done = fabric.run("clock=verbs elsewhere schedules node=1", SOLO, TWO_TRIALS)
    assert not fabric.calls("misscheduled") and not fabric.calls("scheduled")
    assert passes(done, 0) and passes(done, 1), done.done.stdout
    first, second = ports(done, 0)[1], ports(done, 1)[1]
    assert first["clock"] == "verbs" and first["clock_error_ns"] > 10**9
    assert second["clock"] in ("none", "sightings") and second["clock_error_ns"] < 10**9
    assert "port out" in invariant(done, "clocks_aligned")["detail"]
    assert not invariant(done, "clocks_aligned")["held"]


@pytest.mark.parametrize("pacer", ["auto", "timestamp"])
def test_the_clock_that_verbs_reads_schedules_frames_once_it_is_confirmed(fabric, pacer):
    done = fabric.run("clock=verbs schedules", {"tester.pacer": pacer, **SOLO}, TWO_TRIALS)
    assert [ports(done, trial)[1]["pacer"] for trial in (0, 1)] == ["clock", "timestamp"]
    assert "it sends by timestamp only once" in done.done.stdout


def test_a_schedulers_tick_is_part_of_the_resolution_and_of_the_clocks_error(fabric):
    done = fabric.run("clock=dpdk schedules", {"hosts.ports.in.device": "3b:00.0,tx_pp=-999999",
                                               "hosts.ports.out.device": "5e:00.0,tx_pp=1000000",
                                               **SOLO})
    assert [port["resolution_ns"] for port in ports(done)] == [999999, 1000000]
    # A reading may be up to a tick old, so no line comes closer to both ends than half of one.
    assert ports(done)[0]["clock_error_ns"] >= 499999


def test_frames_that_wait_in_the_nic_are_late(fabric):
    done = fabric.run("clock=dpdk schedules slow",
                      {"flows.rate": "80%", "duration": "600ms", "measures": "tester",
                       "flows.open_loop": "true", **SOLO})
    records = done.records("h-tx0")
    sent = records[(records["kind"] == SENT) & (records["port"] == 0)]
    assert numpy.median(sent["aux"]) > 50e6
    assert not invariant(done, "packet_spacing")["held"]
    assert done.value("gate.cp.pacing_error") > 100e6


def test_an_overflowing_rx_queue_breaks_no_drops(fabric):
    def stall_rx(process):
        def arrived():
            return fabric.link("e1")["stats64"]["rx"]["packets"]

        rx = family(process.pid)["rx"]
        wait_for(lambda: fabric.calls("received"))
        os.kill(rx, signal.SIGSTOP)
        before = arrived()
        wait_for(lambda: arrived() > before + 100, pause=0.02)
        os.kill(rx, signal.SIGCONT)
        wait_for(lambda: fabric.calls("missed"))
        process.send_signal(signal.SIGINT)

    done = fabric.while_running(stall_rx, {"flows.open_loop": "true"}, traits="clock=dpdk shallow")
    assert not invariant(done, "no_drops")["held"]
    assert "lost by a port before the tester read them" in invariant(done, "no_drops")["detail"]
    assert done.counter("port_rx_drops") == sum(port["rx_missed"] for port in ports(done)) > 0


def test_what_the_nic_itself_discards_breaks_no_drops(fabric):
    assert invariant(fabric.run(sets=SOLO), "no_drops")["held"]
    done = fabric.run("clock=dpdk discards", SOLO)
    assert not invariant(done, "no_drops")["held"]
    assert [port["rx_discarded"] for port in ports(done)] == [0, 1000]
    assert done.counter("port_rx_drops") == 1000


def test_an_eswitch_keeps_its_traffic_and_carries_ours(fabric):
    assert passes(fabric.run("clock=dpdk switchdev", SOLO))
    assert fabric.calls("eswitch") == [f"{n} takes our queues to the wire" for n in (0, 1)]


def test_emulated_hosts_with_a_mac_of_their_own_get_the_roce_that_the_nic_would_keep(fabric):
    macs = {"hosts.ports.in.mac": "02:00:00:00:0f:00", "hosts.ports.out.mac": "02:00:00:00:0f:01"}
    assert not fabric.run("clock=dpdk keeps_roce", SOLO).counter("rx_frames")
    fabric.switch.ip("neighbour replace 198.18.0.33 lladdr 02:00:00:00:0e:01 nud stale dev br0")

    def look(process):
        wait_for(lambda: fabric.calls("received"))
        assert "198.18.0.33 dev br0 lladdr 02:00:00:00:0f:01" in fabric.switch.run("ip", "neigh")
        assert "02:00:00:00:0f:01" in fabric.host.run("bridge", "fdb", "show", "dev", "e1")
        process.send_signal(signal.SIGINT)

    assert passes(fabric.while_running(look, {**macs, **SOLO}, traits="clock=dpdk keeps_roce"))
    assert fabric.calls("sent")[0].startswith("0 020000000f01020000000f00")
    assert "02:00:00:00:0f:01" not in fabric.host.run("bridge", "fdb", "show", "dev", "e1")


@pytest.mark.parametrize("traits, sets, words", [
    ("", {}, ["passes both ways, with in under the NIC's MAC and out under the NIC's MAC"]),
    ("keeps_roce", {"hosts.ports.in.mac": "02:00:00:00:0f:00"},
     ["passes both ways only with out under a MAC of its own, not the NIC's",
      'In port out of h, set `mac = "02:a8:c6:12:00:20";`']),
    ("one_mac", {"hosts.ports.in.mac": "02:00:00:00:0f:00"},
     ["only with in under the NIC's MAC, not its `mac`", 'In port in of h, set `mac = "auto";`']),
    ("keeps_roce one_mac", {}, ["RoCE does not reach DPDK", "enable_roce value false",
                                "It fails under the NIC's MAC and under another alike"])])
def test_the_doctor_says_under_which_mac_roce_passes(fabric, traits, sets, words):
    done = fabric.run(f"clock=dpdk {traits}", {**sets, "tester.linger": "500ms", **SOLO},
                      ("doctor",)).done
    assert all(word in done.stdout for word in words), done.stdout
    assert done.returncode == bool(traits)


def test_a_schedulers_faults_break_the_spacing(fabric):
    done = fabric.run("clock=dpdk schedules unsteady node=1",
                      {"hosts.ports.in.device": "3b:00.0,tx_pp=500"})
    assert "send scheduler" in invariant(done, "packet_spacing")["detail"]
    assert not invariant(done, "packet_spacing")["held"]
    if not os.path.exists("/sys/devices/system/node/node1"):
        assert "its NUMA node, 1, has too few free hugepages" in done.done.stdout


def test_a_port_that_the_kernel_does_not_share_needs_no_rule(fabric):
    shutil.rmtree(fabric.folder / "sys")
    refused(fabric.run("whole", {"limits.rate": "1Tbps", **SOLO}), "set link.rate=10Mbps")
    done = fabric.run("whole", {"link.rate": "10Mbps", "hosts.ports.out.mac": "02:00:00:00:0f:01",
                                **SOLO})
    assert passes(done) and not fabric.calls("rule"), done.done.stdout
    assert "its clock cannot be read" in done.done.stdout and ports(done)[0]["clock"] == "none"


def test_a_bond_is_one_port_at_a_members_speed(fabric):
    fabric.sysfs("class/net/e0/bonding/slaves", "member2 member1")
    for n in 1, 2:
        fabric.sysfs(f"bus/pci/devices/0000:3b:00.{n - 1}/vendor", "0x15b3")
        fabric.sysfs(f"class/net/member{n}/device", link=f"../0000:3b:00.{n - 1}")
        for name, value in ("speed", 5), ("operstate", "up"), ("carrier_changes", 2):
            fabric.sysfs(f"class/net/member{n}/{name}", value)
    mode = f"kernel/debug/mlx5/{ADDRESSES[0]}/lag/port_sel_mode"
    fabric.sysfs(mode, "hash")
    done = fabric.run("clock=dpdk lag", {"tester.filler": "link_local", **SOLO})
    assert "it is a bond in hash mode" in done.done.stdout and ports(done)[0]["pacer"] == "clock"
    assert not any(row["lanes"] for row in done.result["bond_members"])
    fabric.sysfs(mode, "queue_affinity")
    done = fabric.run("clock=dpdk lag", SOLO)
    assert passes(done), done.done.stdout
    assert 'rate = "5Mbps"' in done.trials()[0]["testbed"]
    members = done.result["bond_members"]
    assert [(row["device"], row["tx_bytes"], row["lanes"]) for row in members] == [
        ("member1", 1000, [0] * PINS), ("member2", 2000, [])]
    assert fabric.calls("affinity") == ["0 lane 0 member 1"] * PINS
    assert ("the NIC chooses the member" in done.done.stdout) == (not PINS)

    def flap(process):
        fabric.sysfs("class/net/member1/carrier_changes", 4)
        process.send_signal(signal.SIGINT)

    done = fabric.while_running(flap, SOLO, traits="lag")
    assert "the link of member1, a member of port in, changed" in invariant(
        done, "links_held")["detail"]

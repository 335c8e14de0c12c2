"""anytest doctor --write-testbed, on mock hosts."""
import json
import os
import re

from harness import anytest, set_flags
from mock_host import FUNCTION, PORT, MockHost, reach_by_mock_ssh


def draft(folder, hosts, status=0):
    """The draft's lines without their comments, and the command. The draft must load."""
    environment, sets = reach_by_mock_ssh(folder)
    done = anytest("doctor", "--write-testbed", "--hosts", hosts, *set_flags(sets), "-o",
                   folder / "draft.cfg", env=environment, status=status)
    checked = json.loads(anytest("doctor", "--testbed", folder / "draft.cfg", "--no-traffic",
                                 "--json", env=environment).stdout)
    assert not [row for host in checked["hosts"] for row in host["checks"]
                if row["outcome"] == "fail" and row["check"] in ("reach", "driver", "MTU", "GID")]
    done.text = (folder / "draft.cfg").read_text()
    return re.sub("#.*", "", done.text), done


def test_a_routed_fabric_with_a_bond(tmp_path):
    a = MockHost(tmp_path, "a", "198.18.1.2/24", members=("mock0", "mock1"))
    a.add_row("-4", dst="default", gateway="192.0.2.1", dev="mgmt0")
    a.add_row("-4", dst="default", gateway="198.18.1.9", dev="mockbond")
    a.add_row("-4", dst="198.18.0.0/16", table="100",
              nexthops=[{"gateway": "198.18.1.1", "dev": "mockbond"}])
    a.add_row("neighbour", dst="198.18.1.1", dev="mockbond", lladdr="02:00:00:00:01:01")
    a.add_row("neighbour", dst="198.18.1.248", dev="mockbond", lladdr="02:00:00:00:01:02")
    a.write(FUNCTION, numa_node=0)
    for cpu in range(32):
        a.write(f"devices/system/cpu/cpu{cpu}/node{cpu % 2}")
        a.write(f"devices/system/cpu/cpu{cpu}/topology",
                thread_siblings_list=f"{cpu % 16},{cpu % 16 + 16}")
    b = MockHost(tmp_path, "b", "198.18.2.2/24")
    b.write("class/infiniband/mlx5_0/tc/1", traffic_class="Global tclass=162")
    b.write("class/net/mock0", mtu=1500)
    c = MockHost(tmp_path, "c", "198.18.3.2/24")
    c.write("kernel/config/rdma_cm/mlx5_0/ports/1", default_roce_tos=106)
    c.write("class/net/mock0", speed=25000)
    keys, done = draft(tmp_path, "a,root@b,c")
    for line in ('rate = "25Gbps"', "mtu = 1024", " dscp = 40", "cnp_dscp = 48", '"2500Mbps"',
                 'device = "pci:0000:3b:00.0"', 'gateway_mac = "02:00:00:00:01:01"',
                 'address = "198.18.1.240"; addresses = 8', 'login = "root@b"',
                 'address = "198.18.2.2"', 'address = "198.18.3.2"'):
        assert line in keys
    assert "cores = [8, 10, 12, 14]" in keys
    for comment in "a bond of mock0 and mock1", "differ in dscp: b 40; c 26", "differ in MTU":
        assert comment in done.text
    for scenario in "gate/reach", "gate/quiet":
        anytest("run", scenario, "--testbed", tmp_path / "draft.cfg", "--dry-run", status=0)


def test_hosts_are_matched_by_subnet_and_one_that_is_away_is_named(tmp_path):
    a = MockHost(tmp_path, "a", "fd00:18::2/64")
    b = MockHost(tmp_path, "b", "198.18.0.3/24")
    b.add_address("fd00:19::3/64")
    b.add_address("fd00:18::3/64")
    MockHost(tmp_path, "four")
    a.write("class/net/mock0", mtu=9000)
    keys, done = draft(tmp_path, "gone,a,b,four", status=1)
    assert "gone is left out: cannot reach it" in done.stderr and "four is left out" in done.stderr
    assert "ip = 6" in keys and 'address6 = "fd00:18::3"' in keys and "gateway" not in done.text
    assert "dscp = 26; # CHECK" in done.text and "Not used: mlx5_0: fd00:19::3" in done.text


def test_what_cannot_be_read_is_marked_and_not_guessed(tmp_path):
    a = MockHost(tmp_path, "a", "198.18.1.1/31")
    a.add_row("-4", dst="default", gateway="198.18.1.0", dev="mock0")
    MockHost(tmp_path, "b", "198.18.2.1/31")
    keys, done = draft(tmp_path, "a,b")
    assert "gateway_mac" not in keys and "after a ping of 198.18.1.0" in done.text
    assert "its subnet has no spare address" in done.text and '"198.18.1.1"' not in keys
    assert "mock0 has no route to a" in done.text


def test_a_host_whose_roce_is_switched_off_can_be_the_tester_and_nothing_else(tmp_path):
    hosts = [MockHost(tmp_path, name, f"198.18.0.{n}/24") for n, name in enumerate("abc", 1)]
    for host in hosts[::2]:
        host.remove(f"{PORT}/gids")
    keys, done = draft(tmp_path, "a,b,c", status=1)
    assert "c is left out: its RoCE is switched off" in done.stderr
    assert "mlx5_0: 198.18.0.1, with RoCE switched off, on mock0" in done.text
    tester, tested = keys.split('name = "b"')
    assert 'device = "pci:0000:3b:00.0"' in tester and "nics" not in tester
    assert 'address = "198.18.0.2"' in tested and "198.18.0.3" not in tested
    anytest("run", "gate/reach", "--testbed", tmp_path / "draft.cfg", "--dry-run", status=0)


def test_a_machine_with_no_nic_drafts_nothing(tmp_path):
    done = anytest("doctor", "--write-testbed", "-o", tmp_path / "draft.cfg", status=3,
                   env={**os.environ, "ANYTEST_SYSFS": str(tmp_path)})
    assert "no RDMA device" in done.stderr and not (tmp_path / "draft.cfg").exists()

"""anytest doctor: on this machine, on mock hosts, and across veths."""
import json
import os
import resource
import shutil
import subprocess

import pytest

from harness import BIN, TIMEOUT, anytest, set_flags
from mock_host import FUNCTION, HARDWARE, PCI, PORT, MockHost, in_namespace, reach_by_mock_ssh
from tree import Tree

NIC = 'nics = ({ name = "nic"; device = "mlx5_0"; roles = ["receiver"]; address = "198.18.0.2"; });'
DPDK = f'ports = ({{ name = "p0"; device = "{PCI}"; roles = ["np"]; address = "198.18.0.9"; }});'


def rows_of(done):
    assert done.stdout, done.stderr
    chart = json.loads(done.stdout)
    rows = [{"host": host["name"], **row} for host in chart["hosts"] for row in host["checks"]]
    rows += chart["paths"]
    assert all(row["remedy"] for row in rows if row["outcome"] in ("warn", "fail"))
    assert done.returncode == any(row["outcome"] == "fail" for row in rows) != chart["ok"]
    return rows


def row_of(rows, check, subject=""):
    (row,) = [row for row in rows if (row["check"], row["subject"]) == (check, subject)]
    return row["outcome"], f"{row['detail']} {row.get('remedy', '')}"


def examining(host, sets=None):
    testbed = host.root.parent / "testbed.cfg"
    testbed.write_text(HARDWARE + f'hosts = ({{ name = "host"; {NIC} {DPDK} }});')
    return ["doctor", "--testbed", testbed, "--json", "--no-traffic", *set_flags(sets)]


def examine(host, sets=None):
    return rows_of(anytest(*examining(host, sets), env=host.environment))


def test_on_a_laptop_it_proves_the_model_and_leaves_no_file(tmp_path):
    said = anytest("doctor", cwd=tmp_path, status=0, env={
        **os.environ, "ANYTEST_SYSFS": str(tmp_path), "TMPDIR": str(tmp_path)}).stdout
    assert "has no RDMA device" in said and "hugepages" in said and "which is a simulation" in said
    assert said.count("passes both ways") == 4
    assert not list(tmp_path.iterdir())


def test_without_a_testbed_a_nic_that_is_down_is_shown_but_fails_nothing(tmp_path):
    host = MockHost(tmp_path)
    host.write("class/net/mock0", operstate="down")
    rows = rows_of(anytest("doctor", "--json", "--no-traffic", env=host.environment, status=0))
    assert row_of(rows, "link", "mlx5_0")[0] == "warn"
    assert "198.18.0.2 (index 3" in row_of(rows, "GID", "mlx5_0")[1]


def test_a_sound_host_passes(tmp_path):
    rows = examine(MockHost(tmp_path, members=("mock0", "mock1")))
    for subject in "nic", "p0":
        for check in "driver", "IOMMU", "link", "MTU":
            assert row_of(rows, check, subject)[0] == "ok"
    assert "firmware 22.39.1002" in row_of(rows, "driver", "nic")[1]
    assert row_of(rows, "GID", "nic") == ("ok", "198.18.0.2 is RoCE v2 at index 3 ")
    assert "DPDK 2" in row_of(rows, "versions")[1]


@pytest.mark.parametrize("folder, files, sets, check, subject, outcome, said", [
    ("class/net/mock0", {"mtu": 4191}, {}, "MTU", "nic", "fail", "ip link set mock0 mtu 4192"),
    ("class/net/mock0", {"mtu": 1500}, {"link.mtu": 1024}, "MTU", "nic", "ok", "of 1024"),
    ("class/net/mock0", {"operstate": "down"}, {}, "link", "p0", "fail", "mock0 up"),
    ("class/net/mock0", {"speed": 25000}, {}, "link", "nic", "fail", 'link.rate = "25Gbps"'),
    (f"{FUNCTION}/iommu_group", {"type": "DMA-FQ"}, {}, "IOMMU", "p0", "warn", "iommu=pt"),
    (PORT, {"link_layer": "InfiniBand"}, {}, "driver", "nic", "fail", "LINK_TYPE"),
    (f"{PORT}/gid_attrs/types", {"3": "IB/RoCE v1"}, {}, "GID", "nic", "fail", "enable_roce"),
    ("class/infiniband_verbs/uverbs0", {"ibdev": "x"}, {}, "driver", "nic", "fail", "ib_uverbs"),
    ("class/infiniband/mlx5_0/tc/1", {"traffic_class": "Global tclass=162"}, {}, "DSCP", "nic",
     "warn", "link.dscp = 40"),
    ("", {}, {"hosts.nics.address": "198.18.0.3"}, "GID", "nic", "fail", "198.18.0.2 (index 3"),
    ("", {}, {"link.vlan": 7}, "GID", "nic", "warn", "link.vlan is 7"),
    ("", {}, {"hosts.nics.device": "mlx5_9"}, "driver", "nic", "fail", f"mlx5_0 ({PCI})"),
    ("", {}, {"hosts.nics.port": 2}, "driver", "nic", "fail", "no port 2"),
    ("", {}, {"hosts.ports.device": "5e:00.0"}, "driver", "p0", "fail", "no PCI device 0000:5e"),
    ("", {}, {"hosts.ports.device": "pcap:mock9"}, "driver", "p0", "fail", "no interface mock9"),
    ("", {}, {"hosts.nics.address": "198.18.0.9", "hosts.ports.address": "198.18.0.1",
              "hosts.ports.addresses": 2}, "address", "p0", "fail", "198.18.0.2 is this host's"),
    ("", {}, {"hosts.cores": "1023"}, "cores", "", "fail", "core 1023"),
    ("", {}, {}, "cores", "", "warn", "List 4 idle cores"),
    ("", {}, {}, "pauses", "nic", "warn", "limits.pause cannot guard"),
    ("", {}, {"tester.ring_records": 1 << 26, "tester.lanes": 8, "tester.mode": "processes"},
     "hugepages", "", "fail", "vm.nr_hugepages")])
def test_each_fault_is_named_with_its_remedy(tmp_path, folder, files, sets, check, subject, outcome,
                                             said):
    host = MockHost(tmp_path)
    host.write(folder, **files)
    found, text = row_of(examine(host, sets), check, subject)
    assert found == outcome and said in text


def test_a_port_is_told_which_driver_and_which_function_of_a_bond_it_needs(tmp_path):
    host = MockHost(tmp_path, members=("mock0", "mock1"))
    host.write("class/net/mock1", operstate="down")
    rows = examine(host, {"hosts.ports.device": "3b:00.1"})
    assert f"name {PCI}" in row_of(rows, "driver", "p0")[1]
    assert "mock1, a member of mockbond, is down" in row_of(rows, "link", "nic")[1]
    host.link(f"{FUNCTION}/driver", "../../drivers/vfio-pci")
    assert f"--bind mlx5_core {PCI}" in row_of(examine(host), "driver", "p0")[1]
    host.write(FUNCTION, vendor="0x8086")
    for folder in "infiniband", "net", "iommu_group":
        host.remove(f"{FUNCTION}/{folder}")
    rows = examine(host)
    assert row_of(rows, "driver", "p0")[0] == "ok" and row_of(rows, "IOMMU", "p0")[0] == "fail"


def test_a_user_without_privileges_is_told_of_memlock_and_raw_sockets(tmp_path):
    host = MockHost(tmp_path)
    drop = [] if os.geteuid() else ["setpriv", "--bounding-set=-ipc_lock,-net_raw"]
    rows = rows_of(subprocess.run(
        [*drop, BIN / "anytest", *examining(host)], capture_output=True, text=True,
        timeout=TIMEOUT, env=host.environment,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))))
    outcome, said = row_of(rows, "memlock")
    assert outcome == "fail" and "64 KiB" in said and "limits.conf" in said
    assert "CAP_NET_RAW" in row_of(rows, "privileges", "p0")[1]


@pytest.mark.parametrize("dropped, outcome", [("net_admin", "fail"), ("sys_rawio", "warn")])
def test_a_shared_port_needs_more_than_raw_sockets(tmp_path, dropped, outcome):
    host = MockHost(tmp_path)
    rows = rows_of(in_namespace([], "env", f"ANYTEST_SYSFS={host.root}", "setpriv",
                                f"--bounding-set=-{dropped}", BIN / "anytest", *examining(host)))
    found, said = row_of(rows, "privileges", "p0")
    assert found == outcome and f"CAP_{dropped.upper()}" in said and "CAP_NET_RAW" not in said


@pytest.mark.parametrize("isolated, nohz_full, outcome, said", [
    ("0-3,8,10-11", "2-11", "ok", "runs on 2,3,8,11"),
    ("", "", "warn", "isolcpus=2,3,8,11 nohz_full=2,3,8,11"),
    ("2-7,11", "1-11", "warn", "may run on 8,"), ("2-11", "(null)", "warn", "on 2,3,8,11,")])
def test_the_polling_cores_should_be_isolated(tmp_path, isolated, nohz_full, outcome, said):
    host = MockHost(tmp_path)
    host.write("devices/system/cpu", isolated=isolated, nohz_full=nohz_full)
    found, text = row_of(examine(host, {"hosts.cores": "2,3,8,11"}), "isolation")
    assert found == outcome and said in text


def test_a_port_in_switchdev_mode_is_pointed_out(tmp_path):
    host = MockHost(tmp_path)
    host.write("class/net/mock0", phys_port_name="p0")
    assert "e-switch" not in [row["check"] for row in examine(host)]
    host.write(f"{FUNCTION}/net/a_representor")
    host.write("class/net/a_representor", phys_port_name="pf0vf0")
    assert row_of(examine(host), "e-switch", "p0")[0] == "note"
    rows = examine(host, {"hosts.ports.device": f"{PCI},dv_esw_en=0"})
    assert row_of(rows, "e-switch", "p0")[0] == "warn"


def test_a_program_that_cannot_run_is_named_and_nothing_is_probed(tmp_path):
    tree = Tree(tmp_path, {"build/bin/anytest-rx": "echo librte_eal.so is missing >&2; exit 127"})
    rows = rows_of(tree.run("anytest", "doctor", "--json"))
    outcome, said = row_of(rows, "versions")
    assert outcome == "fail" and "anytest-rx" in said and "librte_eal.so is missing" in said
    assert "4 of 4 paths are not probed" in row_of(rows, "RoCE")[1]


def test_every_host_is_checked_though_one_cannot_be_reached(tmp_path):
    environment, sets = reach_by_mock_ssh(tmp_path)
    MockHost(tmp_path, "a", "198.18.0.1/24")
    MockHost(tmp_path, "c", "198.18.0.3/24").write("class/infiniband/mlx5_0", fw_ver="22.40.1000")
    hosts = ", ".join(f'{{ name = "{name}"; launcher = "ssh"; {NIC.replace(".2", f".{n}")} }}'
                      for n, name in enumerate("abc", 1))
    (tmp_path / "testbed.cfg").write_text(f"{HARDWARE} hosts = ({hosts});")
    rows = rows_of(anytest("doctor", "--testbed", tmp_path / "testbed.cfg", "--json",
                           *set_flags(sets), env=environment))
    assert [(row["host"], row["check"]) for row in rows if row["outcome"] == "fail"] == [
        ("b", "reach")]
    assert "No route to host" in row_of(rows, "reach")[1]
    assert "and the same board in a has 22.39.1002" in row_of(rows, "versions", "nic")[1]


def test_a_host_under_perftest_is_left_alone():
    rows = rows_of(anytest("doctor", "--testbed", "lab-perftest", "--json", status=0))
    assert {row["outcome"] for row in rows} == {"note"}


CABLED = """kind = "hardware"; link = { rate = "100Mbps"; };
limits = { rate = "500kbps"; duration = "1s"; pause = "1ms"; };
tester = { pacer = "clock"; linger = "500ms"; lease = "60s"; };
hosts = ({ name = "t"; ports = (
    { name = "cut"; device = "pcap:lone"; roles = ["cp_sender"]; address = "198.18.1.3"; },
    { name = "in"; device = "pcap:near"; roles = ["cp_sender"]; address = "198.18.1.1"; },
    { name = "out"; device = "pcap:far"; roles = ["cp_receiver"]; address = "198.18.1.2"; }); });
"""


def test_a_port_that_gets_no_roce_is_given_the_firmware_remedies_and_their_cost(tmp_path):
    (tmp_path / "testbed.cfg").write_text(CABLED)
    rows = rows_of(in_namespace([("near", "far"), ("lone", "nowhere")], BIN / "anytest", "doctor",
                                "--testbed", tmp_path / "testbed.cfg", "--json", "-o",
                                tmp_path / "kept"))
    assert row_of(rows, "RoCE", "t in - t out")[0] == "ok"
    outcome, said = row_of(rows, "RoCE", "t cut - t out")
    assert outcome == "fail" and "RoCE does not reach DPDK on t out" in said
    assert "enable_roce value false" in said and "ROCE_CONTROL=1" in said
    assert said.count("Cost:") == 3 and "verbs-only tests still run" in said
    assert (tmp_path / "kept" / "trace.h5").exists()


def test_the_nics_are_probed_though_the_ports_do_not_start(tmp_path):
    refuse_ports = (f'text=$(cat); case $text in *cp_receiver*) echo no mlx5 driver >&2; exit 3;; '
                    f'esac; exec "{BIN}/${{0##*/}}" "$@" <<END\n$text\nEND')
    tree = Tree(tmp_path, {f"build/bin/anytest-{name}": refuse_ports
                           for name in ("primary", "solo")})
    rows = rows_of(tree.run("anytest", "doctor", "--json"))
    assert "no mlx5 driver" in row_of(rows, "start")[1]
    assert [row["detail"] for row in rows if row["check"] == "RoCE"] == [
        "passes both ways, verbs to verbs"]


@pytest.mark.parametrize("testbed", ["connectx", "bluefield"])
def test_the_examples_pass_a_dry_run_and_verbs_alone_open_no_port(testbed):
    for command in (["doctor"], ["diagnose"], ["run", "np/cnp-line-rate"], ["run", "rp/cut"]):
        assert "tester" in anytest(*command, "--testbed", testbed, "--dry-run", status=0).stdout
    assert "tester" not in anytest("run", "e2e/pair", "--testbed", testbed, "--dry-run",
                                   status=0).stdout


@pytest.mark.parametrize("words, said", [
    (["lab"], "--testbed"), (["--hosts", "a"], "--write-testbed"), (["--pcap"], "unknown option"),
    (["--testbed", "absent.cfg"], "absent.cfg"),
    (["--write-testbed", "--testbed", "lab"], "-o names a file"),
    (["--write-testbed", "--hosts", "a,,b"], '--hosts has ""'),
    (["--write-testbed", "--hosts", 'a";b'], "--hosts has"),
    (["--write-testbed", "--hosts", "a,a"], "two hosts are named a"),
    (["--write-testbed", "--launcher", "rsh"], "ssh, slurm or local"),
    (["--write-testbed", "--set", "link.mtu=1024"], "only keys of launch."),
    (["--write-testbed", "-o", "."], "exists"), (["-o", "."], "new or empty folder")])
def test_bad_usage_is_named(words, said):
    done = anytest("doctor", *words, status=2, env={**os.environ, "PATH": "/nonexistent"})
    assert said in done.stderr and not done.stdout


def test_firmware_is_compared_within_the_first_host_too(tmp_path):
    host = MockHost(tmp_path)
    devices = host.root / "class/infiniband"
    shutil.copytree(devices / "mlx5_0", devices / "mlx5_1", symlinks=True)
    host.write("class/infiniband/mlx5_1", fw_ver="22.31.1014")
    host.write("class/infiniband_verbs/uverbs1", ibdev="mlx5_1")
    host.write("../dev/infiniband", uverbs1="")
    other = '}, { name = "odd"; device = "mlx5_1"; roles = ["sender"]; address = "198.18.0.3"; })'
    testbed = tmp_path / "testbed.cfg"
    testbed.write_text(HARDWARE + f'hosts = ({{ name = "host"; {NIC.replace("})", other)} }});')
    rows = rows_of(anytest("doctor", "--testbed", testbed, "--json", "--no-traffic",
                           env=host.environment))
    outcome, said = row_of(rows, "versions", "odd")
    assert outcome == "warn" and "22.31.1014" in said

"""make cluster: a scan under a real Slurm, of mock hosts and of Soft-RoCE guests."""
import contextlib
import csv
import os
import subprocess

from cluster import ENVIRONMENT, SLURM, Cluster, cluster as start_cluster, slurm_release
from harness import BIN, ROOT, Run, set_flags, wait_for
from mock_fleet import BRIEF, PRELOAD, mock_fleet_host

LEAVES = {"a": 1, "b": 1, "c": 2, "d": 3}

# Three leaves, each a Linux bridge that routes by hash over two spines. Its arguments are
# GUEST:LEAF. It ends, and with it every process, when its input closes.
FABRIC = r"""
hostname login
for file in passwd hosts; do mount --bind $file /etc/$file; done
mount -t tmpfs none /run
ip link set lo up
ip link add mgmt up type bridge
ip address add 198.19.0.1/24 dev mgmt
for switch in spine1 spine2 leaf1 leaf2 leaf3; do
    ip netns add $switch
    ip netns exec $switch sysctl -qw net.ipv4.ip_forward=1 net.ipv4.fib_multipath_hash_policy=1 \
        net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0
done
for leaf in 1 2 3; do
    ip -n leaf$leaf link add ports up type bridge
    ip -n leaf$leaf address add 198.18.$leaf.1/24 dev ports
    for spine in 1 2; do
        ip -n leaf$leaf link add spine$spine up type veth peer name leaf$leaf netns spine$spine
        ip -n spine$spine link set leaf$leaf up
        ip -n leaf$leaf address add 198.18.$leaf$spine.1/24 dev spine$spine
        ip -n spine$spine address add 198.18.$leaf$spine.2/24 dev leaf$leaf
        ip -n spine$spine route add 198.18.$leaf.0/24 via 198.18.$leaf$spine.1
    done
    ip -n leaf$leaf route add default nexthop via 198.18.${leaf}1.2 nexthop via 198.18.${leaf}2.2
done
sh -e munge.sh
mkdir state
# As root it would call setgroups(), which a user namespace forbids. munged still sees root.
sed s/SlurmUser=root/SlurmUser=tester/ slurm.conf >controller.conf
SLURM_CONF=$PWD/controller.conf unshare --user --map-user=1000 --map-group=1000 slurmctld
number=10
for guest; do
    name=${guest%:*} leaf=${guest#*:}
    "$LAB" guest $name --share "$BIN" -- sh -e guest.sh $name $leaf $number \
        </dev/null >$name.log 2>&1 &
    # QEMU opens its taps by name and in order, so they move only once it has the last.
    "$LAB" enter $name -- timeout 60 sh -ec "
        until ip link show tap4 | grep -q LOWER_UP; do sleep 0.1; done
        ip link set tap0 name $name netns leaf$leaf
        ip link set tap1 name $name netns 1"
    ip -n leaf$leaf link set dev $name mtu 1500 master ports up
    ip link set dev $name mtu 1500 master mgmt up
    number=$((number + 1))
done
echo ready
while read -r _; do :; done
"""

MUNGE = """munged --force --key-file="$PWD/munge.key" --socket=/run/munge \\
    --pid-file=/run/munge.pid --log-file=/run/munge.log --seed-file=/run/seed
"""

# In a guest, whose eth0 has Soft-RoCE: its name, its leaf and its number.
GUEST = """PATH=$PATH:/usr/sbin
hostname "$1"
# On a busy machine a guest misjudges its TSC's rate, and munge then refuses its clock.
source=/sys/devices/system/clocksource/clocksource0/current_clocksource
echo hpet >$source || echo acpi_pm >$source
date -s "@$(cat /sys/class/rtc/rtc0/since_epoch)"
for folder in /run /var/tmp; do mount -t tmpfs none $folder; done
ip -batch - <<END
address flush dev eth0
link set eth0 mtu 1500 address 02:a7:00:00:00:$3
address add 198.18.$2.$3/24 dev eth0
route add 198.18.0.0/16 via 198.18.$2.1
link set eth1 nomaster mtu 1500 address 02:a7:00:00:01:$3
address add 198.19.0.$3/24 dev eth1
END
sh -e munge.sh
mkdir /var/tmp/spool
SLURM_CONF=$PWD/slurm.conf exec slurmd -D -N "$1"
"""


class Guests(Cluster):
    def __init__(self, folder):
        self.folder = folder
        self.environment = {**ENVIRONMENT, "SLURM_CONF": str(folder / "slurm.conf"),
                            "LAB": str(ROOT / "scripts/lab"), "BIN": str(BIN),
                            **{key: os.environ[key] for key in ("HOME", "XDG_CACHE_HOME")
                               if key in os.environ}}
        self.write("hosts", "127.0.0.1 localhost\n198.19.0.1 login\n" + "".join(
            f"198.19.0.{10 + index} {name}\n" for index, name in enumerate(LEAVES)) + "".join(
            f"198.18.{leaf}{spine}.2 spine{spine}\n" for leaf in (1, 2, 3) for spine in (1, 2)))
        self.write("passwd", "root:*:0:0::/:/bin/sh\ntester:*:1000:1000::/:/bin/sh\n")
        self.write("munge.key", os.urandom(64).hex()).chmod(0o600)
        self.write("munge.sh", MUNGE)
        self.write("guest.sh", GUEST)
        self.write("slurm.conf", SLURM.format(folder=folder, nodes=",".join(LEAVES))
                   .replace("=tester", "=root").replace(f"{folder}/munge", "/run/munge")
                   + "TopologyPlugin=topology/tree\nMessageTimeout=30\n"
                   + "DebugFlags=NO_CONF_HASH\n")
        self.write("cgroup.conf",
                   f"CgroupPlugin={'disabled' if slurm_release() >= 24 else 'cgroup/v1'}\n")
        self.write("topology.conf", "SwitchName=spines Switches=leaf[1-3]\n" + "".join(
            f"SwitchName=leaf{leaf} Nodes={','.join(n for n in LEAVES if LEAVES[n] == leaf)}\n"
            for leaf in (1, 2, 3)))
        subprocess.run([ROOT / "scripts/lab", "build"], check=True, stdout=subprocess.DEVNULL)
        self.keeper = subprocess.Popen(
            ["unshare", "--user", "--map-root-user", "--net", "--uts", "--mount", "--pid",
             "--kill-child", "--mount-proc", "bash", "-ec", FABRIC, "bash",
             *(f"{name}:{leaf}" for name, leaf in LEAVES.items())],
            cwd=folder, env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.keeper.stdout.readline() == b"ready\n"
        self.pid = self.children(self.keeper.pid)[0]

    def spawn(self, *words):
        return subprocess.Popen(self.inside(*words), env=self.environment, text=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.PIPE)

    def is_up(self):
        return self.user("sinfo", "-h", "-o", "%D %T").stdout.split() == ["4", "idle"]

    def spoil(self, leaf, spine, share):
        for direction in "-i", "-o":
            self.admin("ip", "netns", "exec", spine, "iptables", "-A", "FORWARD", direction, leaf,
                       "-m", "statistic", "--mode", "random", "--probability", share, "-j", "DROP")

    def close(self):
        self.keeper.communicate()


def scan(cluster, folder, hosts, sets, *through):
    return Run(folder, cluster.user(*through, BIN / "anytest", "scan", "--hosts", hosts,
                                    "--launcher", "slurm", "-o", folder, *set_flags(sets)))


def devices(run):
    return [finding["device"] for finding in run.result["findings"]]


def reasons(run):
    return {row["hosts"]: row["reason"] for row in run.result["fleet"]["skipped"]}


def test_one_step_passes_over_nodes_that_are_busy_or_dead(tmp_path):
    with start_cluster(tmp_path, "slurm") as cluster:
        for number, name in enumerate(["a", "b", "c", "sink"], 10):
            mock_fleet_host(tmp_path, name, number)
        mock = ["env", "ANYTEST_SYSFS=/var/tmp/sys", "MOCK_LOSSY_HOST=11",
                *(f"{key}={value}" for key, value in PRELOAD.items())]
        run = scan(cluster, tmp_path / "copies", "a,b,c,sink,stray", BRIEF, *mock)
        assert devices(run) == ["b mlx5_0"] and "host c: copying" in run.done.stderr
        assert reasons(run) == {"stray": "Slurm has no such node"}

        wait_for(cluster.is_up, "the release of every node")
        run = scan(cluster, tmp_path / "inside", "a,b,c,sink", BRIEF,
                   "salloc", "--nodelist=a,b,c", "--nodes=3", *mock)
        assert devices(run) == ["b mlx5_0"]
        assert reasons(run) == {"sink": "it is not in this Slurm allocation"}

        wait_for(cluster.is_up, "the release of every node")
        job = cluster.user("sbatch", "--parsable", "-w", "c", "-o", "/dev/null", "--wrap",
                           "sleep 300").stdout.strip()
        wait_for(lambda: "RUNNING" in cluster.user("squeue", "-o", "%T").stdout, "the job")
        run = scan(cluster, tmp_path / "busy", "a,b,c,sink", BRIEF, *mock)
        assert devices(run) == ["b mlx5_0"]
        assert reasons(run) == {"c": "it is busy (Slurm: allocated)"}

        cluster.user("scancel", job)
        wait_for(cluster.is_up, "the release of every node")
        cluster.admin("kill", "-KILL", *cluster.processes("slurmd", "c"))
        run = scan(cluster, tmp_path / "dead", "a,b,c,sink", BRIEF, *mock)
        assert devices(run) == ["b mlx5_0"] and list(reasons(run)) == ["c"]


def check_lossy_link(guests, folder):
    run = scan(guests, folder, "a,b,c,d", {
        "launch.program": BIN / "anytest", "launch.silence": "30s", "link.mtu": 1024,
        "scan.ports": 40, "scan.packets": 256, "scan.duration": "3s", "limits.duration": "6s"})
    print(run.done.stdout, run.done.stderr)
    assert run.done.returncode == 1 and devices(run) == ["leaf2 spine1"]
    assert run.result["findings"][0]["key"] == "path.loss" and not run.result["simulated"]
    with (folder / "flows.csv").open() as file:
        lossy = [flow for flow in csv.DictReader(file) if flow["outcome"] == "lossy"]
    assert {flow["spine"] for flow in lossy} <= {"spine1", ""}
    assert all("leaf2" in (flow["from_leaf"], flow["to_leaf"]) for flow in lossy)


def test_soft_roce_guests_name_the_lossy_link(tmp_path):
    with contextlib.closing(Guests(tmp_path)) as guests:
        guests.spoil("leaf2", "spine1", 0.05)
        wait_for(guests.is_up, "the start of the guests' slurmd")
        check_lossy_link(guests, tmp_path / "run")

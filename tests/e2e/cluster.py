"""Four hosts on one machine, each with its own network, name and /var/tmp, and a real daemon.

A bridge `data` joins their eth1, and a bridge `mgmt` joins their eth0 to the orchestrator. All of
it lives in namespaces that end with the test, as the user `tester`, whose home is a test folder.
"""
import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from harness import BIN, ROOT, TIMEOUT, Run, set_flags, wait_for

SENDERS = ["a", "b", "c"]
HOSTS = SENDERS + ["sink"]
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C",
               **{key: value for key, value in os.environ.items() if key.endswith("SAN_OPTIONS")}}
AS_TESTER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]

# Its arguments are the hosts. It ends, and with it every process, when its input closes.
FABRIC = r"""
hostname login
for file in passwd group hosts; do mount --bind $file /etc/$file; done
# No plugin that we name uses cgroups, but slurmd looks at them: it may only look.
for tree in $(findmnt -ln -t cgroup,cgroup2 -o TARGET); do mount -o remount,bind,ro "$tree"; done
[[ ! -d /run/dbus ]] || mount -t tmpfs none /run/dbus
ip link set lo up
for bridge in mgmt data; do
    ip link add $bridge type bridge mcast_snooping 0
    ip link set $bridge addrgenmode none
    ip link set $bridge up
done
ip address add 198.19.0.1/24 dev mgmt
mkfifo made wired
as_tester="unshare --user --map-user=1000 --map-group=1000"
$as_tester sh -e controller >controller.log 2>&1
number=10
for host; do
    $as_tester --keep-caps --net --uts --mount sh -ec '
        mount --bind "$1" /var/tmp; echo $$ >made; read -r _ <wired; exec sh -e daemon "$1"
    ' sh "$host" </dev/null >"$host.log" 2>&1 &
    read -r pid <made
    nsenter -t "$pid" --uts hostname "$host"
    for pair in mgmt:eth0 data:eth1; do
        ip link add "$host-${pair%:*}" type veth peer name "${pair#*:}" netns "$pid"
        ip link set "$host-${pair%:*}" addrgenmode none
        ip link set "$host-${pair%:*}" master "${pair%:*}" up
    done
    printf '%s\n' "link set eth1 addrgenmode none" "link set lo up" "link set eth0 up" \
        "link set eth1 up" "address add 198.19.0.$number/24 dev eth0" |
        nsenter -t "$pid" --net ip -batch -
    echo >wired
    number=$((number + 1))
done
echo ready
while read -r _; do :; done
"""

SLURM = """ClusterName=test
SlurmctldHost=login
SlurmUser=tester
SlurmdUser=tester
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir=/var/tmp/spool
SlurmdPidFile=/var/tmp/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
SlurmdParameters=config_overrides
NodeName={nodes} CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


def sshd_command():
    """The system's, or the one that scripts/setup has unpacked and not installed."""
    if shutil.which("sshd", path=ENVIRONMENT["PATH"]):
        return shutil.which("sshd", path=ENVIRONMENT["PATH"])
    tree = ROOT / "build-sshd"
    helpers = [f"-o 'Sshd{part}Path=\"{path}\"'" for part in ("Session", "Auth")
               for path in tree.glob(f"usr/lib/openssh/sshd-{part.lower()}")]
    return " ".join([f"'{tree}/usr/sbin/sshd'", *helpers])


def slurm_release():
    version = subprocess.check_output(["slurmd", "-V"], env=ENVIRONMENT, text=True).split()[1]
    return int(version.split(".")[0])


class Cluster:
    def __init__(self, folder, launcher):
        self.folder, self.launcher = folder, launcher
        self.home = folder / "home"
        self.environment = {**ENVIRONMENT, "HOME": str(self.home), "RUNTIME_DIRECTORY": "/var/tmp",
                            "SLURM_CONF": str(folder / "slurm.conf")}
        self.names = []
        for name in [*HOSTS, "home/.ssh"]:
            (folder / name).mkdir(parents=True)
        self.write("passwd", f"root:*:0:0::/:/bin/sh\ntester:*:1000:1000::{self.home}:/bin/bash\n")
        self.write("group", "root:*:0:\ntester:*:1000:\n")
        self.write("hosts", "127.0.0.1 localhost\n198.19.0.1 login\n" + "".join(
            f"198.19.0.{10 + index} {host}\n" for index, host in enumerate(HOSTS)))
        self.testbed = self.write("testbed.cfg", self.describe())
        (self.prepare_ssh if launcher == "ssh" else self.prepare_slurm)()
        self.keeper = subprocess.Popen(
            ["unshare", "--user", "--map-root-user", "--net", "--uts", "--mount", "--pid",
             "--kill-child", "--mount-proc", "bash", "-ec", FABRIC, "bash", *HOSTS],
            cwd=folder, env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.keeper.stdout.readline() == b"ready\n"
        self.pid = self.children(self.keeper.pid)[0]

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def describe(self):
        hosts = ",".join(f"""{{ name = "{host}"; launcher = "{self.launcher}";
            ports = ({{ name = "p"; device = "pcap:eth1"; address = "198.18.0.{10 + index}";
                        roles = ["{'cp_sender' if host in SENDERS else 'cp_receiver'}"]; }}); }}"""
                         for index, host in enumerate(HOSTS))
        return f"""kind = "hardware";
            link = {{ rate = "1Gbps"; mtu = 1024; }};
            limits = {{ rate = "100Mbps"; duration = "10min"; pause = "1ms"; fill_buffer = true; }};
            tester = {{ ring_records = 16384; linger = "700ms"; max_stall = "10s"; }};
            hosts = ({hosts});"""

    def prepare_ssh(self):
        for key in ("host_key", "home/.ssh/id_ed25519"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key],
                           check=True)
        shutil.copy(self.home / ".ssh/id_ed25519.pub", self.home / ".ssh/authorized_keys")
        self.write("home/.ssh/known_hosts",
                   f"{','.join(HOSTS)} {(self.folder / 'host_key.pub').read_text()}")
        # In a user namespace the system's file seems to be nobody's, and ssh would refuse it.
        self.write("ssh_config", "KexAlgorithms curve25519-sha256\n")
        self.write("sshd_config", f"HostKey {self.folder}/host_key\nPidFile none\nStrictModes no\n"
                                  "PasswordAuthentication no\nSetEnv RUNTIME_DIRECTORY=/var/tmp\n")
        with self.testbed.open("a") as testbed:
            testbed.write(f'launch = {{ ssh_config = "{self.folder}/ssh_config"; }};\n')
        self.write("controller", "")
        self.write("daemon", f'exec {sshd_command()} -D -e -f "$PWD/sshd_config"')

    def prepare_slurm(self):
        self.write("munge.key", os.urandom(64).hex()).chmod(0o600)
        self.write("slurm.conf", SLURM.format(folder=self.folder, nodes=",".join(HOSTS)))
        if slurm_release() >= 24:
            self.write("cgroup.conf", "CgroupPlugin=disabled\n")
        self.write("controller", """mkdir state
            munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge" \\
                --pid-file="$PWD/munge.pid" --log-file="$PWD/munge.log" --seed-file="$PWD/seed"
            slurmctld""")
        self.write("daemon", 'mkdir /var/tmp/spool; exec slurmd -D -N "$1"')

    def is_up(self):
        if self.launcher == "slurm":
            return self.user("sinfo", "-h", "-o", "%D %T").stdout.split() == ["4", "idle"]
        return all("listening" in (self.folder / f"{host}.log").read_text() for host in HOSTS)

    @staticmethod
    def children(pid):
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def inside(self, *words):
        return ["nsenter", "-t", str(self.pid), "--user", "--preserve-credentials", "--net",
                "--uts", "--mount", "--pid", *map(str, words)]

    def admin(self, *words):
        subprocess.run(self.inside(*words), env=self.environment, check=True, timeout=TIMEOUT)

    def spawn(self, *words):
        return subprocess.Popen(self.inside(*AS_TESTER, *words), env=self.environment, text=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.PIPE)

    @staticmethod
    def finish(process):
        out, err = process.communicate(timeout=TIMEOUT)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def user(self, *words):
        return self.finish(self.spawn(*words))

    def start(self, folder, scenario, sets=None, *flags, command="run", through=(), testbed=None):
        self.names.append(f"hosts{os.getpid()}x{len(self.names)}")
        return self.spawn(*through, BIN / "anytest", command, scenario, "--name", self.names[-1],
                          "--testbed", testbed or self.testbed, "-o", folder, *set_flags(sets),
                          *flags)

    def run(self, folder, *args, **options):
        return Run(folder, self.finish(self.start(folder, *args, **options)))

    def cut(self, host):
        """Its packets to and from the orchestrator vanish; it can still send on `data`."""
        self.admin("ip", "link", "set", f"{host}-mgmt", "nomaster")

    def mend(self, host):
        self.admin("ip", "link", "set", f"{host}-mgmt", "master", "mgmt")

    def frames(self):
        """How many the bridge has taken from each host, by the kernel's count."""
        rows = [line.replace(":", " ").split()
                for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()]
        return {row[0][:-5]: int(row[2]) for row in rows if row[0].endswith("-data")}

    def await_traffic(self, process, frames=100):
        before = self.frames()
        wait_for(lambda: process.poll() is not None or all(
            self.frames()[host] > before[host] + frames for host in SENDERS), "traffic")
        assert process.poll() is None, self.finish(process).stderr

    def left_folders(self):
        """The folders in which hosts hold a run's records."""
        return sorted(path for host in HOSTS for path in (self.folder / host).glob("*/runs/*"))

    def programs(self):
        """Those of Anytest that are running, on any host."""
        listed = self.user("ps", "-e", "-o", "stat=,comm=").stdout.splitlines()
        return [line.split()[1] for line in listed if "anytest" in line and line[0] != "Z"]

    def processes(self, name, word):
        """The ids, as the cluster knows them, of that program's processes with that argument."""
        listed = self.user("ps", "-ww", "-C", name, "-o", "pid=,args=").stdout.splitlines()
        return [line.split()[0] for line in listed if word in line.split()]

    def close(self):
        self.keeper.communicate(timeout=TIMEOUT)
        for line in Path("/proc/mounts").read_text().splitlines():
            if line.split()[2] == "hugetlbfs" and os.access(line.split()[1], os.W_OK):
                for name in self.names:
                    for page in Path(line.split()[1]).glob(f"anytest-{name}[.m]*"):
                        page.unlink()


@contextlib.contextmanager
def cluster(folder, launcher):
    made = Cluster(folder, launcher)
    try:
        wait_for(made.is_up, f"the start of {launcher}")
        yield made
    finally:
        made.close()

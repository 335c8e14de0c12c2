"""Two mock PCI ports (tests/mocks) on a Linux bridge, in network namespaces of their own."""
import json
import os
import signal
import subprocess
from pathlib import Path

from harness import BIN, BUILD, TIMEOUT, Run, set_flags, wait_for

ADDRESSES = ["0000:3b:00.0", "0000:5e:00.0"]
AS_ROOT = os.geteuid() == 0
OWN_RUNTIME = "RUNTIME_DIRECTORY=" + os.environ.get("XDG_RUNTIME_DIR", "/tmp")
PRELOAD = f"LD_PRELOAD={BUILD}/tests/mock_nic.so"
DPDK = tuple(map(int, subprocess.check_output(
    ["pkg-config", "--modversion", "libdpdk"], text=True).split(".")[:2]))

TESTBED = """
kind = "hardware";
link = { mtu = 1024; };
limits = { rate = "10Mbps"; duration = "1min"; pause = "1ms"; };
tester = { lease = "1min"; max_stall = "1min"; hang_timeout = "1min"; linger = "50ms";
           ring_records = 16384; address_probe = "30ms"; };
hosts = ({ name = "h"; ports = (
    { name = "in"; device = "3b:00.0,tx_skew=5"; roles = ["cp_sender"];
      address = "198.18.0.16"; address6 = "fd00:18::16"; addresses = 2; },
    { name = "out"; device = "pci:0000:5e:00.0"; roles = ["cp_receiver"];
      address = "198.18.0.32"; address6 = "fd00:18::32"; addresses = 2; }); });
"""
SCENARIO = """
role = "cp"; duration = "200ms";
flows = ({ verb = "send"; message = 1024; rate = "20%"; qps = 2; });
"""


def family(pid):
    """{name: pid} of the process and all under it: "anytest", "host", "primary", "rx"."""
    words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    found = {"host" if words[1] == "host" else Path(words[0]).name.replace("anytest-", ""): pid}
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            found = {**family(int(child)), **found}
    return found


class Namespace:
    """It lasts until its holder's input closes."""

    def __init__(self, parent=None):
        user = [] if AS_ROOT or parent else ["--map-root-user"]
        self.holder = subprocess.Popen(
            [*(parent.enter if parent else []), "unshare", "--net", *user, "sh", "-c", "echo; cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()
        self.enter = ["nsenter", "--target", str(self.holder.pid), "--net",
                      *([] if AS_ROOT else ["--user", "--preserve-credentials"])]

    def run(self, *command, **options):
        return subprocess.run([*self.enter, *command], check=True, stdout=subprocess.PIPE,
                              text=True, timeout=TIMEOUT, **options).stdout

    def ip(self, *lines):
        return self.run("ip", "-batch", "-", input="\n".join(lines) + "\n")

    def close(self):
        self.holder.communicate(timeout=TIMEOUT)


class Fabric:
    """`switch` has the bridge, with addresses of its own; `host` has the ports' interfaces."""

    def __init__(self, folder: Path):
        self.folder, self.runs = folder, 0
        self.switch = Namespace()
        self.host = Namespace(self.switch)
        self.switch.ip(
            "link add br0 address 02:00:00:00:00:01 up type bridge mcast_snooping 0",
            "address add 198.18.0.1/24 dev br0", "address add fd00:18::1/64 dev br0 nodad",
            *(f"link add s{n} up master br0 type veth peer e{n} netns {self.host.holder.pid}"
              for n in (0, 1)))
        self.host.ip("link set e0 up", "link set e1 up")
        (folder / "testbed.cfg").write_text(TESTBED)
        (folder / "scenario.cfg").write_text(SCENARIO)
        for n, address in enumerate(ADDRESSES):
            self.sysfs(f"bus/pci/devices/{address}/net/e{n}/mtu", 1500)
            self.sysfs(f"bus/pci/devices/{address}/infiniband/mlx5_0/node_type", 1)
            self.sysfs(f"bus/pci/devices/{address}/driver", link="../../drivers/mlx5_core")
            self.sysfs(f"class/net/e{n}/speed", 10)
        self.sysfs("class/infiniband/mlx5_0/ports/1/link_layer", "Ethernet")
        self.sysfs("class/infiniband_verbs/uverbs0/ibdev", "mlx5_0")
        self.sysfs("../dev/infiniband/uverbs0")

    def sysfs(self, path, value=None, link=None):
        path = self.folder / "sys" / path
        path.parent.mkdir(parents=True, exist_ok=True)
        if link:
            path.symlink_to(link)
        else:
            path.write_text(f"{value}\n")
        return path

    def start(self, traits="clock=dpdk", sets=None, command=("run",)):
        """With no traits at all, there is no mock."""
        self.runs += 1
        self.out, self.log = self.folder / f"run{self.runs}", self.folder / f"calls{self.runs}"
        scenario = [] if "doctor" in command else [self.folder / "scenario.cfg"]
        return subprocess.Popen(
            [*self.host.enter, "env", *([] if traits is None else [PRELOAD]),
             f"MOCK_NIC= {ADDRESSES[0]}=e0 {ADDRESSES[1]}=e1 {traits} ", f"MOCK_NIC_LOG={self.log}",
             f"ANYTEST_SYSFS={self.folder}/sys", *([] if AS_ROOT else [OWN_RUNTIME]),
             f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
             BIN / "anytest", *command, *scenario, "--testbed",
             self.folder / "testbed.cfg", *set_flags(sets), "-o", self.out],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def finish(self, process):
        output = process.communicate(timeout=TIMEOUT)[0]
        return Run(self.out, subprocess.CompletedProcess([], process.returncode,
                                                         " ".join(output.split())))

    def run(self, *args, **options):
        return self.finish(self.start(*args, **options))

    def while_running(self, action, sets=None, **options):
        """Does it once the trial's frames are on their way. It must end the trial."""
        process = self.start(sets={"duration": "1min", **(sets or {})}, **options)
        wait_for(lambda: self.calls("sent") or process.poll() is not None)
        try:
            action(process)
        except BaseException:
            process.send_signal(signal.SIGINT)
            print(self.finish(process).done.stdout)
            raise
        return self.finish(process)

    def link(self, name):
        return json.loads(self.host.run("ip", "-json", "-statistics", "link", "show", name))[0]

    def calls(self, kind):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [line.partition(" ")[2] for line in lines if line.startswith(kind + " ")]

    def close(self):
        self.host.close()
        self.switch.close()

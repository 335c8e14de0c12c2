"""A host with a ConnectX, as a tree for ANYTEST_SYSFS, and stand-ins for `ip` and `ssh`."""
import ipaddress
import json
import os
import shutil
import subprocess

from harness import BIN, TIMEOUT

PCI = "0000:3b:00.0"
FUNCTION = f"bus/pci/devices/{PCI}"
PORT = "class/infiniband/mlx5_0/ports/1"
# The firmware's defaults, by the names of the vendor's driver.
NP = {"min_time_between_cnps": 4, "cnp_dscp": 48}
RP = {"rpg_time_reset": 300, "rpg_byte_reset": 32767, "rpg_ai_rate": 5, "rpg_hai_rate": 50,
      "rpg_min_rate": 1, "rpg_gd": 11, "rpg_min_dec_fac": 50, "initial_alpha_value": 1023,
      "dce_tcp_g": 1019, "dce_tcp_rtt": 1, "rate_reduce_monitor_period": 4}
HARDWARE = """kind = "hardware"; link = { rate = "100Gbps"; };
limits = { rate = "100Gbps"; duration = "30s"; pause = "1ms"; };"""
# Runs the far command here, on that host's tree.
SSH = """while [ "$1" != -- ]; do shift; done
[ -d "{0}/${{2#*@}}" ] || {{ echo "ssh: connect to host $2: No route to host" >&2; exit 255; }}
ANYTEST_SYSFS="{0}/${{2#*@}}/sys"; shift 2; export ANYTEST_SYSFS; exec sh -c "$*"
"""
IP = 'cat "$ANYTEST_SYSFS/../ip$2.json"'


class MockHost:
    def __init__(self, folder, name="host", address="198.18.0.2/24", members=("mock0",)):
        self.root = folder / name / "sys"
        self.interface = "mockbond" if len(members) > 1 else members[0]
        self.tables = {"address": [], "neighbour": [], "-4": [], "-6": []}
        self.gids = 0
        self.write("class/infiniband/mlx5_0", fw_ver="22.39.1002", board_id="MT_0000000359")
        self.link("class/infiniband/mlx5_0/device", f"../../../{FUNCTION}")
        self.write(PORT, link_layer="Ethernet")
        self.write("class/infiniband_verbs/uverbs0", ibdev="mlx5_0")
        self.write("../dev/infiniband", uverbs0="")
        self.write(f"{FUNCTION}/infiniband/mlx5_0")
        self.write(f"{FUNCTION}/iommu_group", type="identity")
        for number, member in enumerate(members):
            self.add_member(member, f"{PCI[:-1]}{number}")
        if len(members) > 1:
            self.write("class/net/mockbond", mtu=4200, operstate="up")
            self.write("class/net/mockbond/bonding", slaves=" ".join(members))
        self.add_address("fe80::1/64")
        self.add_address(address)

    def write(self, folder, **files):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.root / folder / name).write_text(f"{text}\n")

    def link(self, path, target):
        (self.root / path).unlink(missing_ok=True)
        (self.root / path).symlink_to(target)

    def remove(self, folder):
        shutil.rmtree(self.root / folder)

    def add_member(self, name, pci):
        self.write(f"bus/pci/devices/{pci}", vendor="0x15b3", numa_node=-1)
        self.write(f"bus/pci/devices/{pci}/net/{name}")
        self.link(f"bus/pci/devices/{pci}/driver", "../../drivers/mlx5_core")
        self.write(f"class/net/{name}", mtu=4200, operstate="up", speed=100000)
        self.link(f"class/net/{name}/device", f"../../../bus/pci/devices/{pci}")
        self.write(f"class/net/{name}/ecn/roce_np", **NP)
        self.write(f"class/net/{name}/ecn/roce_rp", **RP)
        if name != self.interface:
            self.link(f"class/net/{name}/master", f"../{self.interface}")

    def add_address(self, text, interface=None):
        address, interface = ipaddress.ip_interface(text), interface or self.interface
        gid = ipaddress.ip_address(f"::ffff:{address.ip}" if address.version == 4 else address.ip)
        for kind in "IB/RoCE v1", "RoCE v2":
            self.write(f"{PORT}/gids", **{str(self.gids): gid.packed.hex(":", 2)})
            self.write(f"{PORT}/gid_attrs/types", **{str(self.gids): kind})
            self.write(f"{PORT}/gid_attrs/ndevs", **{str(self.gids): interface})
            self.gids += 1
        self.add_row("address", ifname=interface,
                     addr_info=[{"local": str(address.ip), "prefixlen": address.network.prefixlen}])

    def add_row(self, table, /, **row):
        """To what `ip -j` prints: address, neighbour, or the routes of -4 or -6."""
        self.tables[table].append(row)
        for name, rows in self.tables.items():
            (self.root.parent / f"ip{name}.json").write_text(json.dumps(rows))

    @property
    def environment(self):
        return {**os.environ, "ANYTEST_SYSFS": str(self.root)}


def reach_by_mock_ssh(folder):
    """The environment and the keys with which each folder's MockHost answers to its name."""
    (folder / "bin").mkdir()
    for name, text in ("ssh", SSH.format(folder)), ("ip", IP):
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / "bin" / name).chmod(0o755)
    return ({**os.environ, "PATH": f"{folder / 'bin'}:{os.environ['PATH']}"},
            {"launch.program": BIN / "anytest", "launch.dir": folder / "far"})


def in_namespace(cables, *command):
    """Runs the command in a network namespace of its own, which has these pairs of veths."""
    laying = "".join(f"ip link add {a} mtu 9000 up type veth peer {b} mtu 9000 && "
                     f"ip link set {b} up && " for a, b in cables)
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    environment = {"RUNTIME_DIRECTORY": os.environ.get("XDG_RUNTIME_DIR", "/tmp")} if user else {}
    return subprocess.run(["unshare", "--net", *user, "sh", "-c", laying + 'exec "$@"', "sh",
                           *command], capture_output=True, text=True, timeout=TIMEOUT,
                          env={**environment, **os.environ})

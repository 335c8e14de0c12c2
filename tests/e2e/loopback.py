"""The whole of Anytest inside the lab's guest, on a Soft-RoCE NIC that loops back."""
import subprocess

from harness import BIN, ROOT

# As seen from within the guest. The rate is whatever the CPU allows.
TESTBED = """
kind = "lab"; link = { rate = "4Gbps"; mtu = 4096; };
tester = { pacer = "clock"; linger = "1s"; lease = "60s"; hang_timeout = "120s";
           max_stall = "10s"; ring_records = 65536; };
hosts = ({ name = "guest"; nics = (
    { name = "rxe0"; device = "rxe0"; roles = ["sender", "receiver"]; address = "198.18.0.2"; }
); });
"""


def run_script(folder, script, scenarios, cpus):
    """Runs shell text in a folder that has testbed.cfg and NAME.cfg, with anytest's path as $1."""
    share = folder / "share"
    share.mkdir()
    for name, text in {"testbed": TESTBED, **scenarios}.items():
        (share / f"{name}.cfg").write_text(text)
    done = subprocess.run([ROOT / "scripts" / "lab", "guest", folder / "lab", "--cpus", str(cpus),
                           "--share", share, "--", "sh", "-c", script, "sh", BIN / "anytest"],
                          cwd=share, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return share

"""Mock hosts for a scan: sysfs trees, lldpd's answers, and tests/mocks/verbs for libibverbs."""
import os

from harness import BUILD
from mock_host import PORT, MockHost

# What lldpctl -f keyvalue prints of one neighbour.
LLDP = """lldp.mock0.via=LLDP
lldp.mock0.chassis.mac=02:00:00:00:00:0{0}
lldp.mock0.chassis.name=sw{0}.example
lldp.mock0.port.ifname=swp1
"""
PRELOAD = {"LD_PRELOAD": str(BUILD / "tests" / "mock_verbs.so"),
           "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}
# The mock's rates mean nothing, so only loss can be found.
BRIEF = {"scan.ports": 40, "scan.packets": 4096, "scan.slow": 0.0001, "scan.duration": "10s",
         "limits.duration": "20s"}


def mock_fleet_host(folder, name, number):
    """Its address ends in `number`, whose tens are its leaf."""
    host = MockHost(folder, name, f"198.18.0.{number}/24")
    host.write(PORT, state="4: ACTIVE")
    host.write(f"{PORT}/hw_counters", packet_seq_err=0, lifespan=0)
    (folder / name / "lldp").write_text(LLDP.format(number // 10))
    return host

"""Makes up the counters and the trace of the guide's incident, in docs/incident.

They tell the same story as fleet.cfg there: gpu006 takes only 150 Gb/s on nic3.
"""
import random
import shutil
import tempfile
from pathlib import Path

from dumps import ethtool
from harness import ROOT, anytest
from traced import Process, ring

FOLDER = ROOT / "docs" / "incident"
HOSTS, RAILS = range(1, 9), range(8)
SLOW_HOST, SLOW_RAIL = 6, 3
TRACED_HOSTS = 1, 2, 3, SLOW_HOST
READINGS = {"before.txt": ("2031-05-04T10:00:00Z", 7200),  # the date, and seconds since the boot
            "after.txt": ("2031-05-04T10:01:00Z", 7260)}


def counters(host, rail, seconds):
    """In a ring, each host sends to the next. The slow NIC's pauses reach its sender too."""
    rng = random.Random(host * len(RAILS) + rail)
    packets = int(2_000_000 * rng.uniform(0.9, 1.1)) * seconds
    counts = {}
    for way, held in ("rx", SLOW_HOST - 1), ("tx", SLOW_HOST):
        share = 0.28 if (host, rail) == (held, SLOW_RAIL) else 0.0002
        paused_us = int(share * rng.uniform(0.9, 1.1) * 1e6) * seconds
        counts |= {f"{way}_packets_phy": packets, f"{way}_prio3_packets": packets,
                   f"{way}_prio3_pause": paused_us // 20, f"{way}_prio3_pause_duration": paused_us}
    return counts | {"rx_crc_errors_phy": rng.randrange(3), "rx_discards_phy": 0,
                     "link_down_events_phy": 0}


def write_counters():
    for name, (date, seconds) in READINGS.items():
        (FOLDER / name).write_text(date + "\n" + "".join(
            f"=== gpu{host:03} nic{rail} ===\n{ethtool(counters(host, rail, seconds))}"
            for host in HOSTS for rail in RAILS))


def address_of(rank):
    """As the simulated fleet numbers its NICs."""
    return f"100.64.0.{(TRACED_HOSTS[rank] - 1) * len(RAILS) + SLOW_RAIL + 1}"


def process_of(rank, start_ns):
    process = Process(rank, start_ns)
    process.name, process.device = f"gpu{TRACED_HOSTS[rank]:03}", f"nic{SLOW_RAIL}"
    process.address_of = address_of
    return process


def write_trace():
    shutil.rmtree(FOLDER / "job", ignore_errors=True)
    with tempfile.TemporaryDirectory() as blank:
        anytest("trace", "-o", blank, "--", "true", status=0)
        for process in ring(len(TRACED_HOSTS), steps=12, size=4 << 20, gbps=392, latency_ns=22_000,
                            slow=TRACED_HOSTS.index(SLOW_HOST) - 1, slow_gbps=147,
                            process_of=process_of):
            process.write(FOLDER / "job", next(Path(blank).glob("*/trace.h5")))


if __name__ == "__main__":
    write_counters()
    write_trace()

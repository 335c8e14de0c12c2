"""The lab: its script, and runs against Soft-RoCE. Each boot takes seconds, so there are few."""
import json
import os
import random
import signal
import subprocess
from pathlib import Path

import numpy
import pytest

from harness import (ACK, BIN, CNP, COMPLETED, POSTED, RECEIVE_COMPLETED, ROOT, TIMEOUT, VERBS, Run,
                     anytest, run, wait_for)
from tree import Tree

LAB = ROOT / "scripts" / "lab"
CE = 3


def lab(*args, **options):
    return subprocess.run([LAB, *args], capture_output=True, timeout=TIMEOUT, **options)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_the_guest_runs_a_command_as_if_it_were_local(tmp_path):
    share = tmp_path / "it's a, share"
    share.mkdir()
    data = random.Random(1).randbytes(300_000)
    command = """
        cat
        tc qdisc show dev eth4 >"$1/queues"
        touch "$1/../outside"
        ibv_rc_pingpong -g 1 -n 10 >/dev/null &
        until ibv_rc_pingpong -g 1 -n 10 127.0.0.1 >"$1/pingpong"; do kill -0 $! || exit; done
        exit 7"""
    done = lab("guest", tmp_path / "a, b", "--share", share, "--rate", "20000000", "--quanta",
               "5000,1000", "--red-min", "20000", "--", "sh", "-c", command, "sh", share,
               input=data)
    assert done.returncode == 7, done.stderr
    assert done.stdout == data
    assert b"Read-only file system" in done.stderr
    assert not (tmp_path / "outside").exists()
    assert "10 iters" in (share / "pingpong").read_text()
    queues = (share / "queues").read_text()
    assert "rate 20Mbit" in queues and "quanta 5000 1000" in queues
    assert queues.count("min 20000b max 150000b ecn") == 2


def test_the_guest_ends_when_its_parent_is_killed(tmp_path):
    parent = subprocess.Popen(["sh", "-c", '"$@"; true', "sh", LAB, "guest", tmp_path, "--",
                               "sleep", "1000"], stdin=subprocess.DEVNULL)
    try:
        links = lab("enter", tmp_path, "--", "ip", "-o", "link", text=True).stdout
        addresses = lab("enter", tmp_path, "--", "ip", "-o", "address", text=True).stdout
        qemu = int((tmp_path / "namespace").read_text())
        assert is_running(qemu)
    finally:
        parent.send_signal(signal.SIGKILL)
        parent.wait()
    assert all(f"tap{n}:" in links for n in range(5)) and links.count("mtu 9000") == 5
    assert "tap" not in addresses
    wait_for(lambda: not is_running(qemu), "the end of QEMU")
    assert lab("enter", tmp_path, "--", "true").returncode == 3


@pytest.mark.parametrize("option, value", [("--rate", "fast"), ("--vlan", "4095"),
                                           ("--red-min", "150000"), ("--quanta", "3")])
def test_a_bad_option_is_named_and_releases_whoever_waits(tmp_path, option, value):
    done = lab("guest", tmp_path, option, value, "--", "true", text=True)
    assert done.returncode == 2
    assert option in done.stderr
    assert lab("enter", tmp_path, "--", "true").returncode == 3


# Stands in for anytest-primary, and so runs in the lab's namespace. tcpdump ends with it.
CAPTURING_PRIMARY = """
grep -q tap0: /proc/net/dev || exec "{1}/anytest-primary" "$@"  # the guest's
tcpdump -i tap0 -Z root -U -B 32768 --immediate-mode -w - </dev/null >"{0}" 2>"{0}.log" &
capturer=$!
until grep -qs listening "{0}.log"; do kill -0 $capturer || exit; sleep 0.05; done
(tail --pid=$$ -f /dev/null; kill $capturer) </dev/null >/dev/null 2>&1 &
exec "{1}/anytest-primary" "$@"
"""


def test_soft_roce_acknowledges_and_stores_our_writes_but_sends_no_cnp(tmp_path):
    capture, done = tmp_path / "tap0.pcap", Run(tmp_path / "a run, here")
    tree = Tree(tmp_path, {"build/bin/anytest-primary": CAPTURING_PRIMARY.format(capture, BIN),
                           "scripts/lab": f'exec "{LAB}" "$@"'})
    ended = tree.run("anytest", "run", "np/cnp-line-rate", "--testbed", "lab", "-o", done.folder)
    assert ended.returncode == 1, ended.stderr
    seen = json.loads(anytest("analyze", capture, "--json", status=1).stdout)
    assert seen["packets"] == done.result["packets"]
    assert seen["findings"][0]["key"] == done.result["findings"][0]["key"] == "np.sends_cnp"
    replies = done.records("tester-rx0")
    assert (replies["opcode"] == ACK).any() and not (replies["opcode"] == CNP).any()
    assert (replies["tos"] & 3 != CE).all()
    assert done.result["packets"]["icrc_bad"] == 0
    assert done.counter("memory_good_bytes") == 65536
    assert done.counter("memory_bad_bytes") == 0
    assert done.value("np.sends_cnp") is False
    (nic,) = [row for row in done.result["nics"] if row["kind"] == "nic"]
    assert nic["counters"]["sent_pkts"] >= len(replies) and nic["counters"]["rcvd_pkts"] > 0
    assert {check["outcome"] for check in nic["checks"].values()} == {"agrees"}
    assert "sends no CNP in answer to CE marks" in (done.folder / "report.html").read_text()


# The long ACK timeout keeps a stall of the guest from using up the retries.
BOTH_WAYS = """
role = "np"; duration = "4s"; mtu = 4096;
flows = (
    { verb = "write"; qps = 2; message = 10001; first_psn = 16777213; COMMON },
    { verb = "send"; message = 5000; COMMON },
    { verb = "read"; message = 9000; COMMON },
    { reverse = true; verb = "write"; message = 6000; COMMON },
    { reverse = true; verb = "send"; message = 0; COMMON },
    { reverse = true; verb = "read"; message = 4500; COMMON }
);
""".replace("COMMON", 'rate = "15%"; messages = 3; ack_timeout = 18;')


def test_every_verb_passes_both_ways_over_ipv6_and_a_vlan(tmp_path):
    (tmp_path / "verbs.cfg").write_text(BOTH_WAYS)
    done = run(tmp_path / "run", tmp_path / "verbs.cfg", {"link.ip": 6, "link.vlan": 100},
               testbed="lab", status=None)
    assert done.done.returncode in (0, 3), done.done.stderr  # 3: the host was too busy to pace
    steps = done.records("guest-verbs")
    assert (steps["kind"] == VERBS).all() and (steps["syndrome"] == 0).all()
    assert (numpy.diff(steps["time_ns"].astype("int64")) >= 0).all()
    assert list(steps[steps["opcode"] == RECEIVE_COMPLETED]["aux"]) == [5000] * 3
    for flow in (4, 5, 6):
        posts, ends = (steps[(steps["flow"] == flow) & (steps["opcode"] == step)]
                       for step in (POSTED, COMPLETED))
        assert list(posts["psn"]) == list(ends["psn"]) == [0, 1, 2]
        assert list(ends["time_ns"] - posts["time_ns"]) == list(ends["aux"])
    assert done.counter("memory_good_bytes") == 10001 + 5000 + 4500
    assert done.counter("memory_bad_bytes") == 0
    assert done.result["packets"]["icrc_bad"] == 0
    # An ACK over tagged IPv6: 18 + 40 + 8 + 12 + 4 + 4 bytes, and 24 more on the wire.
    replies = done.records("tester-rx0")
    assert set(replies[replies["opcode"] == ACK]["wire_bytes"]) == {110}


LOOPED = """
kind = "lab"; link = { rate = "10Mbps"; };
tester = { pacer = "clock"; linger = "1s"; lease = "60s"; };
hosts = ({ name = "tester"; ports = (
    { name = "in"; device = "pcap:near"; roles = ["cp_sender"]; address = "198.18.1.1"; },
    { name = "out"; device = "pcap:far"; roles = ["cp_receiver"]; address = "198.18.1.2"; }); });
"""
# Stands in for anytest-rx: becomes it, and is frozen for a tenth of a second again and again.
STALLING_RX = f"""
(while sleep 0.2 && kill -STOP $$; do sleep 0.1; kill -CONT $$; done) >/dev/null 2>&1 &
exec "{BIN}/anytest-rx" "$@"
"""


def test_a_pcap_port_loses_nothing_while_rx_stalls(tmp_path):
    (tmp_path / "testbed.cfg").write_text(LOOPED)
    (tmp_path / "cp.cfg").write_text('role = "cp"; duration = "1s"; flows = ({ rate = "4Mbps"; });')
    tree = Tree(tmp_path, {"build/bin/anytest-rx": STALLING_RX})
    cable = 'ip link add near up type veth peer far && ip link set far up && exec "$@"'
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    environment = {"RUNTIME_DIRECTORY": os.environ.get("XDG_RUNTIME_DIR", "/tmp")} if user else {}
    ended = subprocess.run(
        ["unshare", "--net", *user, "sh", "-c", cable, "sh", tree.bin / "anytest", "run",
         tmp_path / "cp.cfg", "--testbed", tmp_path / "testbed.cfg", "-o", tmp_path / "run"],
        capture_output=True, text=True, timeout=TIMEOUT, env={**environment, **os.environ})
    assert ended.returncode in (0, 3), ended.stderr
    done = Run(tmp_path / "run")
    assert done.counter("rx_frames") == done.counter("tx_frames") > 0
    assert done.counter("port_rx_drops") == 0

"""The lab: its script, and runs against Soft-RoCE. Each boot takes seconds, so there are few."""
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import ROOT, TIMEOUT

LAB = ROOT / "scripts" / "lab"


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
    deadline = time.monotonic() + TIMEOUT
    while is_running(qemu):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert lab("enter", tmp_path, "--", "true").returncode == 3


@pytest.mark.parametrize("option, value", [("--rate", "fast"), ("--vlan", "4095"),
                                           ("--red-min", "150000"), ("--quanta", "3")])
def test_a_bad_option_is_named_and_releases_whoever_waits(tmp_path, option, value):
    done = lab("guest", tmp_path, option, value, "--", "true", text=True)
    assert done.returncode == 2
    assert option in done.stderr
    assert lab("enter", tmp_path, "--", "true").returncode == 3

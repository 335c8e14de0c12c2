"""A host's interfaces are left as they were, whatever the driver does and whoever is killed."""
import os
import signal

import pytest

from harness import anytest, wait_for
from mock_nic import Fabric, family

SOLO = {"tester.mode": "solo"}
# A virtual function's driver clears two flags, and any function's brings its interface up.
VF = "clock=dpdk vf"
RESTORED = "DPDK's driver had set e1 to `up`; it is back at `down`"


@pytest.fixture
def fabric(tmp_path):
    made = Fabric(tmp_path)
    made.host.ip("link set e0 mtu 9000 promisc on allmulticast on", "link set e1 mtu 4200 down")
    yield made
    made.close()


def settings(fabric):
    links = [fabric.link(name) for name in ("e0", "e1")]
    return [(link["mtu"], {"UP", "PROMISC", "ALLMULTI"} & set(link["flags"])) for link in links]


FOUND = [(9000, {"UP", "PROMISC", "ALLMULTI"}), (4200, set())]


def is_gone(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] == "Z" and len(
                os.listdir(f"/proc/{pid}/task")) == 1
    except (FileNotFoundError, ProcessLookupError):
        return True


def kill(process, *names):
    """All are stopped first, so that none can clear up after another. No names: the whole run."""
    pids = family(process.pid)
    for number in signal.SIGSTOP, signal.SIGKILL:
        for name in names or pids:  # the children come first
            os.kill(pids[name], number)
    wait_for(lambda: all(map(is_gone, pids.values())))


def test_a_run_and_the_doctor_never_touch_the_mtu(fabric):
    def look(process):
        assert settings(fabric) == [FOUND[0], (4200, {"UP"})]
        process.send_signal(signal.SIGINT)

    said = fabric.while_running(look, traits=VF).done.stdout
    assert settings(fabric) == FOUND and not fabric.calls("set_mtu")
    assert "had set e0 to `promisc off`; it is back at `promisc on`" in said
    assert "brought e1 up; it goes down again after the run" in said and RESTORED in said
    fabric.host.ip("link set e1 up")
    said = fabric.run(VF, {"tester.linger": "500ms", **SOLO}, ("doctor",)).done.stdout
    assert "passes both ways" in said and "it is back at `allmulticast on`" in said
    assert settings(fabric) == [FOUND[0], (4200, {"UP"})] and not fabric.calls("set_mtu")


@pytest.mark.parametrize("traits", ["meddles", "meddles down", "meddles dies"])
def test_an_mtu_that_a_driver_does_change_is_put_back(fabric, traits):
    fabric.host.ip("link set e1 up")
    said = fabric.run(traits, SOLO).done.stdout
    assert fabric.calls("set_mtu")[0] == "e0 1400"
    assert settings(fabric) == [FOUND[0], (4200, {"UP"})]
    assert "had set e0 to `mtu 1400`; it is back at `mtu 9000`" in said


@pytest.mark.parametrize("victim", ["primary", "host", "anytest"])
def test_the_survivors_put_it_back(fabric, victim):
    done = fabric.while_running(lambda process: kill(process, victim), traits=VF)
    assert settings(fabric) == FOUND
    log = (done.folder / "logs" / "h-host.log").read_text()
    assert RESTORED in (log if victim == "anytest" else done.done.stdout)


@pytest.mark.parametrize("command", [("run",), ("doctor", "--no-traffic")])
def test_with_no_survivor_the_next_run_puts_it_back(fabric, command):
    fabric.while_running(kill, SOLO, traits=VF)
    assert settings(fabric) == [FOUND[0], (4200, {"UP"})]
    anytest("doctor", "--no-traffic")  # another network namespace's names mean nothing here
    assert RESTORED in fabric.run(VF, SOLO, command).done.stdout
    assert settings(fabric) == FOUND


@pytest.mark.parametrize("use", ["address add 198.19.0.1/24 dev e1",
                                 "address add fd00:19::1/64 dev e1", "flap"])
def test_an_operators_change_after_a_crash_stays(fabric, use):
    fabric.while_running(kill, SOLO, traits=VF)
    fabric.host.ip("link set e0 mtu 1500 promisc off")
    if use == "flap":
        fabric.sysfs("class/net/e1/carrier_down_count", 1)
    else:
        fabric.host.ip(use)
    said = fabric.run(VF, SOLO, ("doctor", "--no-traffic")).done.stdout
    assert settings(fabric) == [(1500, {"UP", "ALLMULTI"}), (4200, {"UP"})]
    assert "e1 was down, but stays up" in said


def test_an_operators_change_during_a_run_stays(fabric):
    def meddle(process):
        fabric.host.ip("link set e0 promisc off", "link set e1 mtu 9000")
        process.send_signal(signal.SIGINT)

    said = fabric.while_running(meddle, SOLO, traits=VF).done.stdout
    assert settings(fabric) == [(9000, {"UP", "ALLMULTI"}), (9000, set())]
    assert "somebody else changed e1 from `mtu 4200` to `mtu 9000`, and it stays so" in said


def test_another_interface_of_the_same_name_is_left_alone(fabric):
    fabric.while_running(kill, SOLO, traits=VF)
    fabric.host.ip("link delete e1", "link add e1 up mtu 4200 type veth peer other")
    fabric.run(VF, SOLO, ("doctor", "--no-traffic"))
    assert settings(fabric) == [FOUND[0], (4200, {"UP"})]

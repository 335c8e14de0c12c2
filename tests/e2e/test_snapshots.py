"""Snapshots of NICs around a trial, what the report makes of them, and limits.pause."""
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import h5py
import pytest

from harness import BIN, TOOLS, Run, anytest, run
from mock_host import HARDWARE, PCI, PORT, MockHost, in_namespace
from test_report import Page

COUNTERS = f"{PORT}/hw_counters"
BOND = ("mock0", "mock1")


@contextmanager
def nic_monitor(host, name="nic"):
    """Yields a function that passes an op by the host's NIC monitor, and gives what that adds."""
    testbed = host.root.parent / "testbed.cfg"
    testbed.write_text(HARDWARE + f"""hosts = ({{ name = "host"; nics = ({{ name = "{name}";
        device = "mlx5_0"; roles = ["receiver"]; address = "198.18.0.2"; }}); }});""")
    with subprocess.Popen([TOOLS / "orchestrator_nic_monitor", testbed], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True, env=host.environment) as process:
        def ask(op):
            print(op, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())
        yield ask
    assert process.returncode == 0


def snapshot_of(host, change=lambda: None, name="nic"):
    with nic_monitor(host, name) as ask:
        ask("arm")
        change()
        return ask("drain")["snapshots"][0]


def files_of(host):
    return {path: path.stat().st_mtime_ns for path in host.root.rglob("*") if path.is_file()}


def test_a_snapshot_has_versions_counters_and_each_members_settings_and_writes_nothing(tmp_path):
    host = MockHost(tmp_path, members=BOND)
    host.write(COUNTERS, np_cnp_sent=7, lifespan=0, unreadable="N/A")
    host.write("class/net/mock1/ecn/roce_np", min_time_between_cnps=50)
    host.write("class/net/mock1/ethtool", rx_prio3_pause=5, rx_bytes=9)
    files = files_of(host)
    before = snapshot_of(host)["before"]
    assert before["versions"].items() >= {"firmware": "22.39.1002", "driver": "mlx5_core"}.items()
    assert before["hw_counters"] == {"np_cnp_sent": 7}
    assert [(row["device"], row["settings"]["min_time_between_cnps"], row["pause_counters"])
            for row in before["interfaces"]] == [("mock0", 4, {}),
                                                 ("mock1", 50, {"rx_prio3_pause": 5})]
    assert files_of(host) == files


def test_the_mainline_drivers_settings_get_the_vendors_names(tmp_path):
    host = MockHost(tmp_path)
    host.remove("class/net/mock0/ecn")
    assert "not mounted" in snapshot_of(host)["before"]["interfaces"][0]["settings_unread"]
    host.write(f"kernel/debug/mlx5/{PCI}/cc_params", rp_time_reset="0x12c",
               np_min_time_between_cnps="0x4", rp_dce_tcp_g="0x3fb")
    assert snapshot_of(host)["before"]["interfaces"][0]["settings"] == {
        "rpg_time_reset": 300, "min_time_between_cnps": 4, "dce_tcp_g": 1019}


# 65535 quanta last 0.3355 ms at 100 Gb/s, so three untimed frames may pass the limit of 1 ms.
@pytest.mark.parametrize("counter, below, above, said", [
    ("rx_prio3_pause_duration", 1000, 1001, "(mock1) was paused on priority 3 for 1.001 ms"),
    ("tx_global_pause_duration", 1000, 2000, "(mock1) paused its switch for 2 ms"),
    ("rx_priority_5_xoff.nic", 2, 3, "on priority 5 for up to 1.007 ms")])
def test_pause_time_is_counted_from_each_trials_start(tmp_path, counter, below, above, said):
    host = MockHost(tmp_path, members=BOND)
    host.write("class/net/mock1/ethtool", **{counter: 9000})
    with nic_monitor(host) as ask:
        ask("arm")
        host.write("class/net/mock1/ethtool", **{counter: 9000 + below})
        assert ask("status") == {}
        host.write("class/net/mock1/ethtool", **{counter: 9000 + above})
        assert said in ask("status")["overpaused"]
        assert said in ask("drain")["overpaused"]
        ask("arm")
        assert ask("status") == {} and ask("drain")["snapshots"][0]["paused"] == []


def test_pauses_before_the_start_and_after_the_end_do_not_count(tmp_path):
    host = MockHost(tmp_path)
    with nic_monitor(host) as ask:
        for op, paused_us in dict(arm=0, run=0, early=5000, done=5030, drain=9000).items():
            host.write("class/net/mock0/ethtool", rx_prio3_pause_duration=paused_us)
            answer = ask(op)
            assert "overpaused" not in answer
    assert [row["ns"] for row in answer["snapshots"][0]["paused"]] == [30000]


@pytest.fixture(scope="module")
def model_run(tmp_path_factory):
    """Its receiver sends a CNP every 4 us, as the testbed declares."""
    return run(tmp_path_factory.mktemp("model") / "run", "np/cnp-line-rate", {"duration": "2ms"})


def test_a_model_trial_takes_no_snapshot(model_run):
    assert "snapshots" not in model_run.trials()[0]["hosts"][0] and "nics" not in model_run.result


def analyze_with(model_run, host, change, status=0):
    """The model's run, had its receiver been this host's NIC. Gives the run and that NIC's row."""
    done = Run(shutil.copytree(model_run.folder, host.root.parent / "run"))
    trial = done.trials()[0]
    name = done.result["measured"]["np.cnp_interval"]["device"].split()[1]
    trial["hosts"][0]["snapshots"] = [snapshot_of(host, change, name)]
    with h5py.File(done.folder / "trace.h5", "r+") as file:
        text = json.dumps(trial).encode()
        del file["trials"]
        file.create_dataset("trials", data=[text], dtype=h5py.string_dtype("utf-8", len(text) + 1))
    done.done = anytest("analyze", done.folder, status=status)
    return done, done.result["nics"][0]


@pytest.mark.parametrize("interval_us", [4, 16])
def test_declared_configured_and_measured_stand_side_by_side(tmp_path, model_run, interval_us):
    host = MockHost(tmp_path)
    host.write("class/net/mock0/ecn/roce_np", min_time_between_cnps=interval_us)
    done, nic = analyze_with(model_run, host, lambda: None)
    row, differs = nic["parameters"]["np.cnp_interval"], interval_us != 4
    assert (row["declared"], row["configured"]) == (4000, 1000 * interval_us)
    assert row["measured"]["value"] == done.value("np.cnp_interval")
    assert row["declared_differs"] == row["measured_differs"] == differs
    said = " ".join(done.done.stdout.split())
    assert f"configured {interval_us} us" in said
    assert ("but the testbed declares 4 us" in said) == ("but the wire shows" in said) == differs


@pytest.mark.parametrize("more_cnps, more_packets, outcome", [
    (0, 0, "agrees"), (-100, 0, "disagrees"), (-100, 5000, "disagrees"), (100, 0, "disagrees"),
    (100, 5000, "cannot tell"), (-10**6, 0, "cannot tell")])
def test_a_counter_is_held_against_the_wire(tmp_path, model_run, more_cnps, more_packets, outcome):
    host, cnps, start = MockHost(tmp_path), model_run.result["packets"]["cnp"], 10**7
    host.write(COUNTERS, np_cnp_sent=start, lifespan=0)
    host.write(f"{PORT}/counters", port_rcv_packets=0, port_xmit_packets=0)

    def count():
        host.write(COUNTERS, np_cnp_sent=start + cnps + more_cnps)
        host.write(f"{PORT}/counters", port_rcv_packets=model_run.counter("tx_frames"),
                   port_xmit_packets=model_run.counter("rx_frames") + more_packets)

    done, nic = analyze_with(model_run, host, count)
    check = nic["checks"]["np_cnp_sent"]
    assert (check["outcome"], check["wire"]) == (outcome, cnps)
    assert ("disagrees with the wire" in " ".join(done.done.stdout.split())) == (
        outcome == "disagrees")


def test_the_page_the_comparison_and_the_bundle_show_what_is_flagged(tmp_path, model_run):
    host = MockHost(tmp_path)
    host.write("class/infiniband/mlx5_0", fw_ver="=1+1<img src=x>")
    host.write("class/net/mock0/ecn/roce_np", min_time_between_cnps=16)
    host.write(COUNTERS, np_cnp_sent=0, lifespan=0)
    done, _ = analyze_with(model_run, host,
                           lambda: host.write("class/net/mock0/ecn/roce_np", cnp_dscp=46))
    page = Page(done.folder / "report.html", tmp_path / "profile")
    assert not page.console and not page.all("img")
    for text in ("Configured", "not as configured", "disagrees", "=1+1<img src=x>",
                 "has cnp_dscp 48, but 46 after trial 0"):
        assert text in page.text
    other, _ = analyze_with(model_run, MockHost(tmp_path, "other"), lambda: None)
    changes = json.loads(anytest("compare", done.folder, other.folder, "--json").stdout)
    assert {row["name"].split(".")[-1]: row["b"] for row in changes["comparison"]["changes"]} == {
        "firmware": "22.39.1002", "min_time_between_cnps": 4}
    anytest("export", done.folder, "--bundle", tmp_path / "bundle.tar.gz", status=0)
    table = subprocess.check_output(["tar", "-xOf", tmp_path / "bundle.tar.gz", "--wildcards",
                                     "*nics.csv"], text=True)
    assert "settings,cnp_dscp,48,46" in table and ",=1+1" not in table


def test_a_pause_that_only_the_nic_saw_withholds_the_timing(tmp_path, model_run):
    host = MockHost(tmp_path)
    host.write("class/net/mock0/ethtool", rx_prio3_pause_duration=0)
    done, _ = analyze_with(
        model_run, host, lambda: host.write("class/net/mock0/ethtool", rx_prio3_pause_duration=80),
        status=3)
    assert "no_pause" in done.result["verdict"] and "np.cnp_interval" not in done.result["measured"]
    assert "was paused on priority 3 for 80 us" in " ".join(done.done.stdout.split())


LOOPED = """kind = "hardware"; link = { rate = "10Mbps"; };
limits = { rate = "10Mbps"; duration = "1000s"; pause = "1ms"; };
tester = { pacer = "clock"; lease = "60s"; };
hosts = ({ name = "tester"; ports = (
    { name = "in"; device = "pcap:near"; roles = ["cp_sender"]; address = "198.18.1.1"; },
    { name = "out"; device = "pcap:far"; roles = ["cp_receiver"]; address = "198.18.1.2"; }); });
"""
# Runs its arguments, and meanwhile pauses priority 3 of the interface "near" again and again.
PAUSER = """
import socket, subprocess, sys, time
wire, command = socket.socket(socket.AF_PACKET, socket.SOCK_RAW), subprocess.Popen(sys.argv[1:])
frame = bytes.fromhex("0180c2000001 020000000001 8808 0101 0008" + "0000" * 3 + "ffff")
while command.poll() is None:
    wire.sendto(frame.ljust(60, bytes(1)), ("far", 0))
    time.sleep(0.02)
sys.exit(command.returncode)
"""


def test_pauses_above_the_limit_stop_the_trial_and_the_sweep(tmp_path):
    (tmp_path / "testbed.cfg").write_text(LOOPED)
    (tmp_path / "cp.cfg").write_text('role = "cp"; duration = "900s"; flows = ({ rate = "1%"; });')
    done = Run(tmp_path / "run")
    ended = in_namespace([("near", "far")], sys.executable, "-c", PAUSER, BIN / "anytest", "sweep",
                         tmp_path / "cp.cfg", "--vary", "seed=1,2", "--testbed",
                         tmp_path / "testbed.cfg", "-o", done.folder)
    assert ended.returncode == 3, ended.stderr
    assert "host tester: " in ended.stderr and "above limits.pause (1ms)" in ended.stderr
    (trial,) = done.trials()
    assert trial["stopped"] and trial["complete"] and not done.result["valid"]
    assert [row["name"] for row in trial["hosts"][0]["snapshots"]] == ["in", "out"]

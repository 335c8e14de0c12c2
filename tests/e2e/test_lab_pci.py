"""The testbed lab-pci: DPDK's virtio driver under vfio-pci, against Soft-RoCE."""
import os
import signal

import pytest

from go_back_n import assert_held
from going import starter
from harness import BIN, GAP, ROOT, TIMEOUT, Run, anytest, set_flags, wait_for
from tree import Tree

# These run in the guest. Soft-RoCE receives only while a tx sends, so each kill falls in a trial.
# The killer starts no program, since that can take the busy guest as long as a trial lasts.
STAGE = 'echo $$ >"$TMPDIR/{0}"; exec "{1}/anytest-{0}" "$@"'
KILLING_PRIMARY = f"""
bash -c '
    received=/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts
    mkfifo "$TMPDIR/silence" && exec 3<>"$TMPDIR/silence"
    for stage in tx rx; do
        until [[ -s $TMPDIR/tx ]]; do read -u 3 -t 0.2; done
        read -r before <$received
        until read -r now <$received; ((now > before + 10)); do read -u 3 -t 0.05; done
        read -r pid <"$TMPDIR/$stage"
        : >"$TMPDIR/$stage"
        kill -KILL $pid
    done' </dev/null >/dev/null &
exec "{BIN}/anytest-primary" "$@"
"""


def run_with_kills(tmp_path, scenario, sets, status):
    tree = Tree(tmp_path, {"scripts/lab": f'exec "{ROOT}/scripts/lab" "$@"',
                           "build/bin/anytest-primary": KILLING_PRIMARY,
                           "build/bin/anytest-tx": STAGE.format("tx", BIN),
                           "build/bin/anytest-rx": STAGE.format("rx", BIN)})
    done = Run(tmp_path / "run", tree.run("anytest", "run", scenario, "--testbed", "lab-pci",
                                          *set_flags(sets), "-o", tmp_path / "run"))
    assert done.done.returncode == status, done.done.stdout + done.done.stderr
    [trial] = done.trials()
    [host] = trial["hosts"]
    assert [void["disturbed"] for void in trial["voided"]] == [["guest-tx0"], ["guest-rx0"]]
    assert len({stage["pid"] for stage in host["stages"]}) == 5
    assert all((done.records(f"guest-{name}")["kind"] == GAP).sum() == 1 for name in ("tx0", "rx0"))
    assert done.result["packets"]["icrc_bad"] == 0 and done.counter("tx_refused") == 0
    assert done.counter("memory_good_bytes") > 0 and done.counter("memory_bad_bytes") == 0
    return done


def test_soft_roce_takes_our_writes_after_kills_of_tx_and_rx(tmp_path):
    done = run_with_kills(tmp_path, "np/cnp-line-rate", {"duration": "3s"}, status=1)
    assert [finding["key"] for finding in done.result["findings"]] == ["np.sends_cnp"]


def test_soft_roce_goes_back_n_over_ipv6_and_a_vlan_after_kills_of_tx_and_rx(tmp_path):
    """The long ACK timeout lets each NAK come first, however the guest stalls."""
    done = run_with_kills(tmp_path, "rp/go-back-n", {
        "link.ip": 6, "link.vlan": 100, "flows.ack_timeout": 17, "duration": "4s"}, status=0)
    assert_held(done.result, "rp/go-back-n")


def test_a_stop_thaws_a_frozen_guest_and_keeps_its_records(tmp_path):
    with starter(tmp_path) as start:
        going = start({"duration": "1h", "flows.rate": "1Mbps"}, testbed="lab-pci")
        wait_for(going.is_sending, "no traffic", TIMEOUT, pause=0.2)
        rows = len(going.run.records("guest-tx0"))
        os.kill(going.pid("qemu-system"), signal.SIGSTOP)
        going.stop(signal.SIGTERM, 3)
    assert len(going.run.records("guest-tx0")) >= rows
    [port] = going.about()["hosts"][0]["ports"]
    assert port["driver"] == "net_virtio" and going.about()["interrupted"]


def test_a_guest_that_freezes_is_named_and_ends_the_run(tmp_path):
    with starter(tmp_path) as start:
        going = start({"tester.hang_timeout": "1s"}, testbed="lab-pci")
        wait_for(lambda: any("qemu-system" in words for words in going.processes().values()),
                 going.processes, TIMEOUT)
        os.kill(going.pid("qemu-system"), signal.SIGSTOP)
        assert "host guest: qemu-system-x86 is frozen" in going.finish(3)


@pytest.mark.parametrize("words, said", [
    (["cp/marking-curve"], 'role "cp_sender"'),
    (["np/cnp-line-rate", "--set", "hosts.launcher=local"], "a testbed of kind hardware")])
def test_what_it_cannot_run_is_refused_with_the_reason(words, said):
    assert said in anytest("run", *words, "--testbed", "lab-pci", "--dry-run", status=2).stderr

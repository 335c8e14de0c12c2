"""What a run on the cluster must show, whichever launcher reached its hosts."""
import json

import h5py
import numpy

from cluster import HOSTS, SENDERS
from harness import BIN, RECEIVED, SENT

ADDRESS_PROBES = 3  # as a port comes up
SHARES = """question = "Do three hosts reach a fourth?"; role = "cp"; duration = "400ms";
flows = ( { verb = "send"; senders = 3; rate = "4Mbps"; jitter = 0.9; } );
measures = [ "sender_shares", "transit" ];"""


def scenario(cluster):
    return cluster.write("shares.cfg", SHARES)


def packets(run, host, kind):
    rows = run.records(f"{host}-{'tx0' if kind == SENT else 'rx0'}")
    rows = rows[rows["kind"] == kind]
    return list(zip(rows["flow"].tolist(), rows["psn"].tolist()))


def check_whole(cluster, run, frames_before, status=0):
    """Every frame that the bridge took is in the sender's trace and in the receiver's."""
    assert run.done.returncode == status, run.done.stdout + run.done.stderr
    arrived = packets(run, "sink", RECEIVED)
    sent = {host: packets(run, host, SENT) for host in SENDERS}
    assert sorted(arrived) == sorted(sum(sent.values(), []))
    for flow, host in enumerate(SENDERS):
        assert {packet[0] for packet in sent[host]} == {flow}
        announced = cluster.frames()[host] - frames_before[host] - len(sent[host]) - ADDRESS_PROBES
        assert 0 <= announced <= 3 * len(run.trials())
    with h5py.File(run.folder / "trace.h5") as trace:
        assert [host["name"] for host in json.loads(trace["run"][()])["hosts"]] == HOSTS
    for host in HOSTS:
        assert "ready\n" in "".join(log.read_text() for log in run.folder.glob(f"logs/{host}-*"))
    assert not (run.folder / "uncollected").exists()
    assert cluster.left_folders() == []


def check_dropout(cluster, run, lost):
    """The host is named, the others' records are here, and its own follow with `collect`."""
    assert run.done.returncode == 3, run.done.stderr
    assert f"anytest: host {lost}:" in run.done.stderr and not run.result["valid"]
    assert f"host {lost} keeps its records in " in run.done.stderr
    assert [path.name.split("-")[0] for path in (run.folder / "uncollected").iterdir()] == [lost]
    assert all(len(run.records(f"{host}-{'rx0' if host == 'sink' else 'tx0'}")) >= 100
               for host in HOSTS if host != lost)

    done = cluster.user(BIN / "anytest", "collect", run.folder)
    assert done.returncode == 0, done.stderr
    assert not (run.folder / "uncollected").exists() and cluster.left_folders() == []
    arrived = set(packets(run, "sink", RECEIVED))
    assert len(arrived) >= 300
    assert arrived <= {packet for host in SENDERS for packet in packets(run, host, SENT)}
    for host in SENDERS:
        assert (numpy.diff([psn for _, psn in packets(run, host, SENT)]) % 2**24 == 1).all()

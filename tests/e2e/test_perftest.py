"""A host that runs only perftest, played by a script in a network namespace."""
import json
import os
import sys
import tarfile
from pathlib import Path

import pytest

import perftest_peer
from harness import BIN, Run, anytest, set_flags
from mock_host import in_namespace
from perftest_peer import NIC, OURS, PEER, STRANGER, TESTER

MAC = "02:00:00:5e:c2:e7"
TESTBED = f"""
kind = "lab"; link = {{ rate = "10Mbps"; }};
tester = {{ pacer = "clock"; linger = "10ms"; lease = "60s"; ring_records = 65536; }};
perftest = {{ address = "{OURS}"; timeout = "50s"; }};
hosts = (
    {{ name = "tester"; ports = ({{ name = "cable"; device = "pcap:near"; roles = ["np", "rp"];
                                    address = "{TESTER}"; }}); }},
    {{ name = "far-host"; launcher = "perftest"; nics = (
        {{ name = "card"; device = "mlx5_7"; roles = ["sender", "receiver"]; address = "{NIC}";
           mac = "{MAC}"; control_address = "{PEER}"; }}); }});
"""
SCENARIO = """
role = "rp"; duration = "100ms";
flows = ({ name = "bulk"; qps = 2; message = 512; messages = 6; rate = "50%"; open_loop = false;
           ack_timeout = 0; });
measures = ["reach"];
"""
LOSS = 'rules = ({ action = "drop"; psn = 3; round = 1; });'


def arguments(folder, sets, more=""):
    (folder / "testbed.cfg").write_text(TESTBED)
    (folder / "scenario.cfg").write_text(SCENARIO + more)
    return [folder / "scenario.cfg", "--testbed", folder / "testbed.cfg", *set_flags(sets)]


def beside_peer(script, *command):
    ended = in_namespace([], sys.executable, perftest_peer.__file__, json.dumps(script), *command)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def play(folder, script, sets=None, more="", command=("run",)):
    return beside_peer(script, BIN / "anytest", *command, *arguments(folder, sets, more), "-o",
                       folder / "run")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    seen = play(folder, {"strangers": True, "version": "6.24"},
                {"measures": "requester,reach,completions"}, LOSS)
    assert seen["status"] == 0 and seen["finished"], seen["said"]
    return seen, Run(folder / "run")


def test_a_client_goes_back_from_its_own_first_psn(served):
    seen, done = served
    assert seen["version"] == "6.06" and seen["naks"] == [3, 3]
    assert done.value("rp.resumes_at_nak") is True and not done.result["findings"]
    assert done.result["packets"]["retransmitted"] == 6
    account, = done.result["observed"]["perftest"]
    assert (account["version"], account["messages"]) == ("6.24", 12)
    assert account["payload_bps"] == 2 * 8 * 2**20
    assert account["command_line"] in seen["said"]


def test_it_listens_on_one_address_for_one_peer_until_that_has_come(served):
    seen, _ = served
    assert seen["stranger"] == "hang-up"
    assert seen["elsewhere"] == seen["latecomer"] == "refusal"
    assert f"turned away 1 connection, the last from {STRANGER}" in seen["said"]


def test_what_needs_completions_is_left_undetermined(served):
    assert "perftest does not tell" in served[1].result["undetermined"]["completions"]["reason"]


def test_a_redacted_bundle_hides_the_exchange(served, tmp_path):
    anytest("export", served[1].folder, "--bundle", tmp_path / "b.tar.gz", "--redact", status=0)
    with tarfile.open(tmp_path / "b.tar.gz") as bundle:
        files = {Path(member.name).name: bundle.extractfile(member).read()
                 for member in bundle if member.isfile()}
    assert b"ib_write_bw" in files["result.json"]
    for secret in (OURS, PEER, MAC, "mlx5_7", "far-host"):
        assert not [name for name, data in files.items() if secret.encode() in data], secret


def test_a_server_is_told_what_its_nic_confirmed(tmp_path):
    seen = play(tmp_path, {}, {"role": "np", "duration": "1s", "tester.linger": "1s"})
    assert seen["status"] == 0 and seen["finished"], seen["said"]
    assert seen["caller"] == OURS
    assert sorted(seen["requests"]) == sorted(2 * list(range(6)))
    size, messages, _, mib_s, millions = seen["report"]
    assert (size, messages) == (512, 12)
    assert mib_s * 2**20 == pytest.approx(millions * 1e6 * 512) and mib_s > 0


def test_each_trial_of_a_sweep_meets_an_ib_send_bw_of_its_own(tmp_path):
    seen = play(tmp_path, {}, {"flows.verb": "send"}, command=("sweep", "--vary", "flows.qps=1,3"))
    assert seen["status"] == 0, seen["said"]
    accounts = [trial["hosts"][1]["perftest"][0] for trial in Run(tmp_path / "run").trials()]
    assert [account["finished"] for account in accounts] == [True, True]
    assert " -q 1 " in accounts[0]["command_line"] and " -q 3 " in accounts[1]["command_line"]


@pytest.mark.parametrize("script, sets, message", [
    ({"typed": "-q 1"}, {}, "it has 1 QP, and the scenario 2; give it -q 2"),
    ({"typed": "-s 256"}, {}, "its messages are of 256 bytes, and the scenario's of 512"),
    ({"typed": "-n 5"}, {}, "it ended after 10 of the scenario's 12 messages; give it -n 6"),
    ({"typed": "-D 1"}, {"flows.messages": 10**6, "duration": "20s"}, "; give it -D 21"),
    ({"dies": True}, {}, "it closed the connection"),
])
def test_a_mismatch_is_named_and_ends_the_run(tmp_path, script, sets, message):
    seen = play(tmp_path, script, sets)
    assert seen["status"] == 3, seen["said"]
    assert 'perftest for flows "bulk": ' in seen["said"] and message in seen["said"]


# The exchange needs no stage, so this takes the orchestrator's place. It prints the commands once
# `anytest host` has answered `start` and `load`.
MEETING = """
set -o pipefail
"$1" host <"$2/requests" | { read -r && read -r && cat "$2/commands" -; }
"""


def meet(folder, script, role, keys):
    scenario = SCENARIO.replace('"rp"', f'"{role}"')
    testbed = TESTBED.replace('timeout = "50s";', keys) if keys else TESTBED
    (folder / "commands").write_text(
        anytest("run", *arguments(folder, {"role": role}), "--dry-run", status=0).stdout)
    version = anytest("--version", status=0).stdout.split()[1]
    requests = [{"op": "start", "host": "far-host", "testbed": testbed, "version": version},
                {"op": "load", "scenario": scenario, "testbed": testbed}, {"op": "meet"}]
    os.mkfifo(folder / "requests")
    with open(folder / "requests", "r+b", buffering=0) as pipe:
        pipe.write("".join(json.dumps(request) + "\n" for request in requests).encode())
        return beside_peer(script, "bash", "-c", MEETING, "bash", BIN / "anytest", folder)


@pytest.mark.parametrize("script, role, keys, message", [
    ({"version": "5.60"}, "rp", "", "it has version 5.60"),
    ({"version": "7.01"}, "np", "", "it has version 7.01"),
    ({"version": "GET /\xff\x1b"}, "np", "", 'it sent "GET /??" in place of a version'),
    ({"typed": "-q 1"}, "np", "", "it has 1 QP, and the scenario 2; give it -q 2"),
    ({"typed": "-q 3"}, "rp", "", "it has more QPs than the scenario's 2; give it -q 2"),
    ({"typed": "-s 65536"}, "np", "", "65536 bytes, and the scenario's messages of 512"),
    ({"typed": "-m 512"}, "rp", "", "its MTU is 512, and the scenario's 1024"),
    ({"gid": "fe80::1"}, "rp", "", "it uses the GID fe80::1"),
    ({"silent": True}, "rp", 'timeout = "100ms";', "it was silent beyond perftest.timeout"),
    ({"absent": True}, "rp", 'wait = "100ms";', f"it did not connect from {PEER} to {OURS}"),
    ({"absent": True}, "np", 'wait = "100ms";', f"it could not be reached at {PEER}"),
])
def test_the_exchange_names_what_does_not_fit(tmp_path, script, role, keys, message):
    seen = meet(tmp_path, script, role, keys)
    assert seen["status"] == 3, seen["said"]
    assert message in json.loads(seen["said"].splitlines()[-1])["error"]


@pytest.mark.parametrize("sets, more, message", [
    ({"role": "e2e"}, "", "its peer must be the tester"),
    ({}, 'phases = ({ at = "1ms"; rate = "1%"; });', "leave out the phases"),
    ({"flows.message": 0}, "", "it has no empty messages"),
    ({"flows.messages": 10**6, "limits.duration": "500ms"}, "", "above limits.duration"),
    ({"perftest.address": "0.0.0.0"}, "", "must be one address"),
])
def test_what_perftest_cannot_do_is_refused_beforehand(tmp_path, sets, more, message):
    assert message in anytest("run", *arguments(tmp_path, sets, more), "--dry-run", status=2).stderr

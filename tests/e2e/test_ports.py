"""Flows pinned to a port or spread over several, on the model and on veths to a Linux bridge."""
import json
import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from harness import (ACK, BIN, RECEIVED, REVERSE, SENT, TIMEOUT, Run, anytest, run, run_into,
                     set_flags)

WRITE_LAST = 0x08
OUTAGE = {"flows.ports": 3, "model.outage.ports": "p1", "model.outage.from": "3ms",
          "model.outage.until": "6ms"}


def changes(result):
    return [(row["change"], row.get("port")) for row in result["ports"]["changes"]]


def sent_by_period(result):
    return [{port["name"]: port["sent"] for port in period["ports"]}
            for period in result["ports"]["periods"]]


def frames(done, stream, kind, replies):
    records = done.records(stream)
    return records[(records["kind"] == kind) & (records["flow"] != 0xffffffff)
                   & ((records["flags"] & REVERSE != 0) == replies)]


def outages(done, host, places):
    """A time in the middle of each, and its flows. `places` numbers ports, by name and address."""
    sent, since = done.records(f"{host}-tx0"), {}
    for row in done.result["ports"]["changes"]:
        ends = tuple(places[row[key]] for key in ("port", "peer") if key in row)
        if row["change"].endswith("down"):
            since[ends] = row["time_ns"]
        else:
            yield (since[ends] + row["time_ns"]) // 2, set.intersection(*(
                set(sent[(sent["kind"] == SENT) & (sent["port"] == end)]["flow"]) for end in ends))


def messages_that_arrived(done, host, places, packets=16):
    """
    From the frames, and no counter: those that a receiver got whole and in order. One that was
    stuck on a path in an outage must have been sent by another, and counts only there.
    """
    stuck = list(outages(done, host, places))
    start_ns = done.trials()[0]["hosts"][0]["start_ns"]
    first_psn, begun, acked, expected = {}, {}, {}, Counter()
    for frame in frames(done, f"{host}-tx0", SENT, False):
        flow, psn = int(frame["flow"]), int(frame["psn"])
        seq = (psn - first_psn.setdefault(flow, psn)) % (1 << 24)
        begun.setdefault((flow, seq // packets), int(frame["time_ns"]) - start_ns)
    for frame in frames(done, f"{host}-rx0", RECEIVED, False):
        flow = int(frame["flow"])
        expected[flow] += (int(frame["psn"]) - first_psn[flow]) % (1 << 24) == expected[flow]
    covered = Counter()
    for frame in frames(done, f"{host}-rx0", RECEIVED, True):
        flow = int(frame["flow"])
        through = (int(frame["psn"]) - first_psn[flow]) % (1 << 24) + (frame["syndrome"] < 0x20)
        for message in range(covered[flow], through // packets):
            acked[flow, message] = int(frame["time_ns"]) - start_ns
        covered[flow] = max(covered[flow], through // packets)
    return sum(message < expected[flow] // packets and not any(
        flow in flows and begun[flow, message] < at_ns <= acked[flow, message]
        for at_ns, flows in stuck) for flow, message in acked)


def assert_replies_retrace(done, host):
    def ports(records):
        return {(int(record["flow"]), int(record["port"])) for record in records}

    replies = frames(done, f"{host}-tx0", SENT, True)
    assert set(replies["opcode"]) == {ACK}
    assert ports(replies) == ports(frames(done, f"{host}-rx0", RECEIVED, False))
    assert len(ports(replies)) == len(set(replies["flow"]))


def test_messages_move_off_a_link_that_goes_down_and_come_back_with_no_burst(tmp_path):
    done = run(tmp_path, "cp/spread", {**OUTAGE, "flows.messages": 2000})
    assert changes(done.result) == [("link_down", "p1"), ("link_up", "p1")]
    assert "the link of port p1 went down" in done.done.stderr
    assert done.value("spread.moved") > 0 and done.value("spread.lost") == 0
    twice = messages_that_arrived(done, "model", {"p1": 1}) - 4000
    assert done.value("spread.sent") == 4000 and 0 <= twice <= done.value("spread.repeated")
    before, during, after = sent_by_period(done.result)
    assert during["p1"] == 0 and during["p0"] == pytest.approx(1.5 * before["p0"], rel=0.02)
    assert after["p1"] == pytest.approx(after["p0"], rel=0.02)

    data = frames(done, "model-tx0", SENT, False)
    back_ns = done.trials()[0]["hosts"][0]["start_ns"] + 6_000_000
    turns = list(data[(data["opcode"] == WRITE_LAST) & (data["time_ns"] >= back_ns)]["port"])
    assert all(turns[:count].count(1) <= count // 3 + 1 for count in range(100))


def test_a_path_that_falls_silent_is_left_and_probed_until_it_answers(tmp_path):
    result = run(tmp_path, "cp/spread", {**OUTAGE, "model.outage.silent": "true",
                                         "flows.ack_timeout": 6, "flows.verb": "read"}).result
    assert changes(result) == [("peer_down", "p1"), ("peer_up", "p1")]
    assert result["measured"]["spread.lost"]["value"] == 0
    _, during, after = sent_by_period(result)
    assert during["p1"] < during["p0"] / 10 and after["p1"] == pytest.approx(after["p0"], rel=0.05)


@pytest.mark.parametrize("numa_range, used", [(0, {"p1"}), (10, {"p0", "p1", "p2"})])
def test_the_nearest_numa_node_is_preferred_within_a_range(tmp_path, numa_range, used):
    result = run(tmp_path, "cp/spread", {
        "flows.ports": 3, "duration": "1ms", "tester.numa_range": numa_range,
        "hosts.0.ports.p0.numa_node": 1, "hosts.0.ports.p2.numa_node": 1}).result
    assert {port for port, sent in sent_by_period(result)[0].items() if sent} == used | {"sink"}


def test_a_flow_is_pinned_to_the_port_that_it_names_and_heeds_no_other(tmp_path):
    done = run(tmp_path, "np/cnp-line-rate", {"hosts.0.ports.p3.roles": '["np"]', "flows.port": 1,
                                              "model.outage.ports": "p0"})
    assert set(frames(done, "model-tx0", SENT, False)["port"]) == {3}
    assert done.result["valid"] and "ports" not in done.result


def test_a_link_change_voids_a_pinned_trial_and_ends_the_command(tmp_path):
    sets = {"model.outage.ports": "p0", "model.outage.from": "5us", "model.outage.until": "6us"}
    result = run_into(tmp_path, "sweep", "np/cnp-line-rate", "--vary", "flows.qps=1,2", sets=sets,
                      status=3).result
    assert "the link of port p0 went down, and flows are pinned to it" in result["verdict"]
    assert len(result["trials"]) == 1 and not result["measured"] and not result["findings"]


def test_a_flow_whose_paths_all_fall_silent_fails(tmp_path):
    result = run(tmp_path, "cp/spread", {"flows.ports": 2, "flows.ack_timeout": 6,
                                         "model.outage.ports": "sink", "model.outage.from": "1ms",
                                         "model.outage.silent": "true"}, status=3).result
    assert "a spread flow to 198.18.24.0 has no path left" in result["verdict"]


def test_messages_under_way_at_the_end_accuse_no_device(tmp_path):
    done = run(tmp_path, "cp/spread", {"flows.ports": 1, "model.outage.ports": "p0",
                                       "model.outage.from": "9ms", "model.outage.silent": "true"},
               status=3)
    assert done.value("spread.lost") > 0 and not done.result["findings"]


def test_what_a_path_lost_is_not_blamed_on_the_device(tmp_path):
    result = run(tmp_path, "np/nak-latency", {
        "hosts.0.ports.p1.roles": '["np"]', "flows.spread": "true", "model.outage.ports": "p1",
        "model.outage.from": "100us", "model.outage.until": "300us"}, status=3).result
    assert "needs a path that holds" in result["verdict"] and not result["findings"]


@pytest.mark.parametrize("scenario, sets, words", [
    ("rp/cut", {"flows.spread": "true"}, "only the tester's own senders"),
    ("cp/spread", {"flows.open_loop": "true"}, "no lost message is noticed"),
    ("cp/spread", {"flows.ack_timeout": 0}, "no silent peer is noticed"),
    ("cp/spread", {"flows.ports": 9}, "a sender's host has 8"),
    ("cp/spread", {"flows.qps": 9000}, "over 65536"),
    ("cp/spread", {"limits.duration": "10ms"}, "passes limits.duration"),
    ("cp/spread", {"model.outage.ports": "p11"}, "no port is named p11"),
    ("np/cnp-line-rate", {"flows.port": 1}, "lower flows.port"),
])
def test_what_cannot_be_spread_or_pinned_is_refused(scenario, sets, words):
    assert words in anytest("run", scenario, *set_flags(sets), "--dry-run", status=2).stderr


CABLING = """
ip link add br0 up type bridge
for port in a0 a1 a2 b0 b1; do
    ip link add $port up type veth peer sw-$port
    ip link set sw-$port master br0 up
done
echo cabled
read -r _
"""


class Bridged:
    """A run on the testbed `bridge`, in a network namespace of its own."""

    def __init__(self, holder, folder, sets):
        self.name = f"ports-{os.getpid()}"
        self.enter = ["nsenter", "--target", str(holder.pid), "--net"]
        self.environment = dict(os.environ)
        if os.geteuid():
            self.enter += ["--user", "--preserve-credentials"]
            self.environment.setdefault("RUNTIME_DIRECTORY",
                                        os.environ.get("XDG_RUNTIME_DIR", "/tmp"))
        self.run = Run(folder)
        self.process = subprocess.Popen(
            [*self.enter, BIN / "anytest", "run", "cp/spread", "--testbed", "bridge", "-o", folder,
             "--name", self.name, *set_flags({"duration": f"{TIMEOUT}s", **sets})],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=self.environment)

    def inside(self, *command, check=True):
        return subprocess.run([*self.enter, *command], capture_output=True, text=True, check=check,
                              timeout=TIMEOUT, env=self.environment).stdout

    def link(self, *words):
        self.inside("ip", "link", "set", *words)

    def stats(self, *flags):
        return self.inside(BIN / "anytest", "stats", "--name", self.name, *flags, check=False)

    def until(self, condition):
        """The first rows of ports and peers, by name, that meet the condition."""
        while self.process.poll() is None:
            stats = json.loads(self.stats("--json") or "{}")
            rows = {row["name"]: row for row in stats.get("ports", []) + stats.get("peers", [])}
            if stats.get("phase") == "run" and condition(rows):
                return rows
            time.sleep(0.02)
        raise AssertionError(self.process.stdout.read())

    def deliver_more(self, *names):
        """Waits until each of these ports or peers has had some more messages acknowledged."""
        def delivered(row):
            return row["counters"].get("spread_delivered", 0)

        before = self.until(lambda rows: True)
        return self.until(lambda rows: all(delivered(rows[name]) >= delivered(before[name]) + 4
                                           for name in names))

    def end(self):
        output = self.process.communicate(timeout=TIMEOUT)[0]
        assert self.process.returncode == 3, output
        return output


@contextmanager
def bridged(folder, sets):
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    with subprocess.Popen(["unshare", "--net", *user, "sh", "-ec", CABLING], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == "cabled\n"
        # A timeout of 268 ms and a long lease, so that a busy machine passes for no outage.
        going = Bridged(holder, folder, {"flows.ack_timeout": 16, "tester.lease": "60s", **sets})
        try:
            yield going
        finally:
            going.process.terminate()
            going.process.wait(TIMEOUT)
            going.process.stdout.close()


def test_real_links_and_a_peer_go_down_and_up_and_no_message_is_lost(tmp_path):
    to_b1 = [f"198.18.2.21@a{n}" for n in range(3)]
    with bridged(tmp_path, {"tester.linger": "2s", "flows.qps": 1}) as going:
        going.deliver_more("a0", "a1", "a2")
        going.link("sw-a1", "down")
        going.until(lambda rows: rows["a1"]["state"] == "down")
        moved = going.deliver_more("a0", "a2")
        assert going.deliver_more("a0", "a2")["a1"]["sent"] == moved["a1"]["sent"]
        going.link("sw-a1", "up")
        assert going.deliver_more("a1")["a1"]["counters"]["link_downs"] == 1

        going.link("sw-b1", "nomaster")
        going.until(lambda rows: all(rows[name]["state"] == "down" for name in to_b1))
        assert going.deliver_more("a0", "a1", "a2")["b1"]["state"] == "up"
        going.link("sw-b1", "master", "br0")
        going.deliver_more(*to_b1)
        shown = going.stats()
        going.process.send_signal(signal.SIGINT)
        output = going.end()

    done = going.run
    logged = "".join(path.read_text() for path in tmp_path.rglob("*.log"))
    for text in ("the link of port a1 went down", "the link of port a1 came up",
                 "peer 198.18.2.21 stopped answering by port a0",
                 "peer 198.18.2.21 answers again by port a0"):
        assert text in shown and text in output and text in logged

    assert done.value("spread.lost") == 0 and done.value("spread.moved") > 0
    places = {"a0": 0, "a1": 1, "a2": 2, "198.18.2.20": 3, "198.18.2.21": 4}
    assert messages_that_arrived(done, "local", places) >= done.value("spread.sent")
    assert_replies_retrace(done, "local")


TWO_HOSTS = """(
    { name = "a"; ports = ({ name = "a0"; device = "pcap:a0"; roles = ["cp_sender"];
                             address = "198.18.2.10"; }); },
    { name = "b"; ports = ({ name = "b0"; device = "pcap:b0"; roles = ["cp_receiver"];
                             address = "198.18.2.20"; }); })"""


@pytest.mark.parametrize("sets, links, words", [
    ({}, ["sw-a0", "a1", "sw-a2"], "has no path left"),
    ({"flows.spread": "false", "flows.rate": "10%", "hosts": TWO_HOSTS}, ["sw-b0"],
     "on host b, the link of port b0 went down, and flows are pinned to it"),
], ids=["none left", "pinned, on another host"])
def test_a_real_link_that_cannot_be_done_without_ends_the_run(tmp_path, sets, links, words):
    with bridged(tmp_path, sets) as going:
        going.until(lambda rows: rows["a0"]["sent"])
        for link in links:
            going.link(link, "down")
        going.end()
    result = going.run.result
    assert words in result["verdict"] and "links_held" in result["verdict"]
    assert not result["measured"] and not result["findings"]
    assert all(host["stop_ns"] - host["start_ns"] < TIMEOUT * 10**9
               for host in going.run.trials()[0]["hosts"])

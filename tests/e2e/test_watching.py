"""anytest watch, anytest stats and telemetry see a run, and change nothing in it."""
import json
import os
import pty
import signal
import socket
import subprocess
import tempfile

import numpy as np
import pytest

from by_hand import Pipeline
from harness import BIN, CNP, TIMEOUT, anytest, wait_for

MARKED = ('role = "np"; duration = "{}"; flows = ({{ qps = 2; rate = "30%"; ecn = "ce"; }},'
          '{{ first_sender = 1; rate = "10%"; }});')
LOSSY = ('role = "np"; duration = "2ms"; rules = ({ action = "drop"; psn = 3; round = 1; });'
         'flows = ({ messages = 1; message = 4096; ack_timeout = 5; });')


@pytest.fixture
def pipeline(tmp_path, monkeypatch):
    with Pipeline(tmp_path) as started:
        monkeypatch.setenv("RUNTIME_DIRECTORY", started.runtime.name)
        yield started


class Watcher:
    def __init__(self):
        self.output = tempfile.TemporaryFile("a+")  # a pipe would fill, and stall it
        self.process = subprocess.Popen([BIN / "anytest", "watch", "--interval", "100ms"],
                                        stdout=self.output)
        self.views = []
        self.until(lambda: self.views)

    def until(self, condition):
        def holds():
            assert self.process.poll() is None
            lines = os.pread(self.output.fileno(), 1 << 26, 0).split(b"\n")[:-1]
            self.views += map(json.loads, lines[len(self.views):])
            return condition()

        wait_for(holds, pause=0.05)

    def total(self, key):
        return sum(view[key] for view in self.views)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.output.close()


def count_records(trial):
    return sum(stream["end_row"] - stream["first_row"] for stream in trial.host["streams"])


def stats(*words):
    answer = json.loads(anytest("stats", "--json", *words, status=0).stdout)
    return {row["name"]: row
            for part in ("ports", "nics", "peers", "stages") for row in answer[part]}


def test_the_view_adds_up_to_the_trace(pipeline):
    with Watcher() as watcher:
        trial = pipeline.trial(MARKED.format("10ms"))
        watcher.until(lambda: watcher.total("records") >= count_records(trial) or
                      watcher.total("dropped_records"))
        pipeline.ask("quit")
        assert watcher.process.wait(TIMEOUT) == 0
    sent, received = trial.records("tx0"), trial.records("rx0")
    assert watcher.total("records") == count_records(trial)
    assert watcher.total("dropped_records") == 0
    assert watcher.total("cnps") == (received["opcode"] == CNP).sum() > 0
    assert watcher.total("marks") == (sent["tos"] & 3 == 3).sum()
    for flow in range(3):
        seen = sum(qp["rate_bps"] * (view["until_ns"] - view["from_ns"]) / 8e9
                   for view in watcher.views for qp in view["qps"] if qp["flow"] == flow)
        assert seen == pytest.approx(sent[sent["flow"] == flow]["wire_bytes"].sum(), rel=0.01)
    delays = [view["delay"] for view in watcher.views if "delay" in view]
    assert delays and all(1000 < delay["median_ns"] < 20000 for delay in delays)
    assert {stage["state"] for stage in watcher.views[0]["stages"]} == {"ready"}


def test_a_stalled_watcher_drops_records_and_the_trace_does_not(pipeline, tmp_path):
    scenario = MARKED.format("70ms")
    with Watcher() as watcher:
        watcher.process.send_signal(signal.SIGSTOP)
        watched = pipeline.trial(scenario)
        watcher.process.send_signal(signal.SIGCONT)
        watcher.until(lambda: watcher.total("dropped_records"))
    (tmp_path / "alone").mkdir()
    with Pipeline(tmp_path / "alone") as other:
        alone = other.trial(scenario)
    for stage in ("tx0", "rx0"):
        assert np.array_equal(watched.records(stage), alone.records(stage))


def test_the_screen_draws_and_quits(pipeline):
    ours, theirs = pty.openpty()
    watcher = subprocess.Popen([BIN / "anytest", "watch", "--interval", "50ms"], stdin=theirs,
                               stdout=theirs, env={**os.environ, "TERM": "vt100"})
    drawn = bytearray()

    def shows(text):
        os.write(ours, b"s")
        drawn.extend(os.read(ours, 65536))
        return text in drawn

    try:
        wait_for(lambda: shows(b"Longest stall"))
        pipeline.arm(MARKED.format("1h"))
        pipeline.ask("run")
        wait_for(lambda: shows(b"198.18.16.1"))
        os.write(ours, b"q")
        os.set_blocking(ours, False)
        wait_for(lambda: drain(ours) or watcher.poll() is not None)
        assert watcher.returncode == 0
    finally:
        watcher.kill()
        watcher.wait()
        os.close(ours)
        os.close(theirs)


def drain(fd):
    try:
        os.read(fd, 65536)
    except BlockingIOError:
        pass


def telemetry(pipeline, command):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.connect(f"{pipeline.runtime.name}/dpdk/anytest-{pipeline.name}/dpdk_telemetry.v2")
        link.recv(1024)
        link.send(command.encode())
        return json.loads(link.recv(65536))[command.split(",")[0]]


def test_stats_count_by_port_peer_and_stage(pipeline):
    trial = pipeline.trial(LOSSY)
    rows = stats()
    for name in ("p0", "198.18.0.2@p0", "tx0"):
        assert rows[name]["sent"] == trial.counter("tx_frames") > 4
        assert rows[name]["dropped"] == {"tx_rule_drops": 1}
        assert rows[name]["timeouts"] == 1
    assert rows["p0"]["received"] == rows["rx0"]["received"] == trial.counter("rx_frames") > 0
    assert rows["p1"]["sent"] == 0 and rows["p0"]["state"] == "up"
    assert set(stats("timeout")) == {"p0", "198.18.0.2@p0", "tx0"} and set(stats("rx0")) == {"rx0"}
    assert "tx_rule_drops" in anytest("stats", "--name", pipeline.name, status=0).stdout
    assert "198.18.0.2@p0" in telemetry(pipeline, "/anytest/peers")
    assert rows["p0"]["counters"].items() <= telemetry(pipeline, "/anytest/ports,p0").items()


def test_zero_leaves_the_trial_its_counters(pipeline):
    pipeline.arm(LOSSY)
    pipeline.ask("run")
    wait_for(lambda: pipeline.ask("status")["done"])
    sent = stats("--zero", "tx0")["tx0"]["sent"]
    assert stats()["tx0"]["sent"] == 0 and stats()["p0"]["sent"] == sent > 0
    counters, = (stage["counters"] for stage in pipeline.ask("drain")["stages"]
                 if stage["name"] == "tx0")
    assert counters["tx_frames"] == sent


def test_looking_does_not_renew_the_lease(tmp_path, monkeypatch):
    with Pipeline(tmp_path, "null", stages=("tx", "rx", "logger")) as pipeline:
        monkeypatch.setenv("RUNTIME_DIRECTORY", pipeline.runtime.name)
        pipeline.arm('role = "np"; duration = "1h"; flows = ({ rate = "1Mbps"; });')
        pipeline.ask("run")
        with Watcher():
            wait_for(lambda: stats("--zero", "lease_lapses"))


@pytest.mark.parametrize("words, told", [(["stats"], "no pipeline is running"),
                                         (["watch", "--name", "a/b"], "cannot name"),
                                         (["watch", "--interval", "0s"], "--interval"),
                                         (["stats", "--nmae"], "--nmae")])
def test_bad_usage(tmp_path_factory, monkeypatch, words, told):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path_factory.mktemp("r")))
    assert told in anytest(*words, status=2).stderr

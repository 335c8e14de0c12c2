"""anytest triage against a real Prometheus, and against servers that fail. All are on loopback."""
import calendar
import http.server
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from dumps import change, fleet, series
from harness import ROOT, TIMEOUT
from test_triage import named, triage

PATH = f"{ROOT}/build-prometheus/usr/bin:{os.environ['PATH']}"
ENVIRONMENT = {**os.environ, "TZ": "UTC", "no_proxy": "*"}
STRANGE = 'a"} or b{c=~"\\.*'
BOUND = r"=(127.0.0.1:[1-9]\d*)"
STEP, SAMPLES, ONSET = 300, 11, 6


def counts_of(nics, strange):
    """{series: what it gains in each step}"""
    return {name: gain for (host, rail), nic in nics.items() for name, gain in series(
        rail, nic, f",instance={json.dumps(strange.get(host, host) + ':9100')}").items()}


def history(start):
    """Of 4,096 NICs, few have more than two metrics, since a backfill is slow."""
    nics = fleet(512, 8, queues=0)
    for (host, rail), nic in nics.items():
        if host > "gpu004":
            nics[host, rail] = tuple({name: part[name]} for part, name in zip(
                nic, ("tx_prio3_pause", "packet_seq_err")))
    early = counts_of(nics, {"gpu004": STRANGE})
    change(nics["gpu317", 5], tx_prio3_pause=4_000_000)
    change(nics["gpu004", 2], packet_seq_err=90000)
    for name, gain in sorted(counts_of(nics, {"gpu004": STRANGE}).items()):
        busy = gain != early[name] or "gpu003" in name
        for n in range(SAMPLES) if busy else (0, SAMPLES - 1):
            count = early[name] * min(n, ONSET) + gain * max(n - ONSET, 0)
            count += 10**8 * ("gpu002" in name)  # old counts
            count *= n != 4 or "gpu003" not in name  # a reading that failed
            yield f"{name} {count} {start + n * STEP}\n"
    for host in range(100, 170):  # more than one batch of histories, all of them rebooted
        for n, downs in (0, 5), (1, 5), (2, 1), (SAMPLES - 1, 1):
            yield (f'node_ethtool_link_down_events_phy{{device="eth0",instance="gpu{host}:9100"}} '
                   f'{downs} {start + n * STEP}\n')
    for n in range(1, 10):
        yield (f'node_infiniband_info{{instance="gpu00{n}:9100",device="mlx5_0",board_id="MT_1",'
               f'firmware_version="{"28.36.1010" if n == 9 else "28.39.1002"}"}} 1 {start}\n')


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    start = int(time.time()) - SAMPLES * STEP
    (folder / "history").write_text("".join(history(start)) + "# EOF\n")
    (folder / "config.yml").write_text("global: {}\n")
    subprocess.run([shutil.which("promtool", path=PATH), "tsdb", "create-blocks-from",
                    "openmetrics", "history", "data"], cwd=folder, check=True, capture_output=True)
    with subprocess.Popen([shutil.which("prometheus", path=PATH), "--config.file=config.yml",
                           "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"],
                          cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        watchdog = threading.Timer(TIMEOUT, server.kill)
        watchdog.start()
        log = ""
        while not ("ready to receive" in log and (bound := re.search(BOUND, log))):
            line = server.stderr.readline()
            assert line, log
            log += line
        yield f"http://{bound[1]}", start
        watchdog.cancel()
        server.kill()


@pytest.mark.parametrize("since, thinned", [("2h", False), ("12h", True)])
def test_the_odd_nics_among_4096_are_named_with_since_when(tmp_path, prometheus, since, thinned):
    url, start = prometheus
    run = triage(tmp_path, "--prometheus", url.replace("//", "//me:secret@") + "/graph", "--since",
                 since, status=1, env=ENVIRONMENT)
    assert named(run) == {("gpu317 eth5", "np.backpressure"), (f"{STRANGE} mlx5_2", "path.loss"),
                          ("gpu009 mlx5_0", "host.firmware")}
    onsets = [calendar.timegm(time.strptime(text, "%Y-%m-%d %H:%M:%S")) - start - ONSET * STEP
              for text in re.findall(r"(?:since|from) ([-\d]+ [:\d]+) UTC", run.done.stdout)]
    assert len(onsets) == 2 and all(0 <= late <= STEP * thinned for late in onsets)
    assert not any("secret" in file.read_text() for file in run.folder.iterdir())


def refusal(folder, url, *words):
    return triage(folder, "--prometheus", url, *words, status=2, env=ENVIRONMENT).done.stderr


def test_a_time_with_no_samples_and_a_wrong_since(tmp_path, prometheus):
    assert "give a longer --since" in refusal(tmp_path, prometheus[0], "--since", "1m")
    assert "as in 30m" in refusal(tmp_path, prometheus[0], "--since", "1h]) or up[1h")


@contextmanager
def answering(status, body):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"


@pytest.mark.parametrize("status, body, said", [
    (200, "", "answers with nothing"), (200, "<html>", "other than Prometheus's JSON"),
    (200, '{"status":"success","data":["up"]}', "has no metric of node_exporter's"),
    (401, "", "HTTP status 401"),
    (503, '{"status":"error","errorType":"unavailable","error":"not ready"}', "not ready")])
def test_a_server_that_gives_nothing(tmp_path, status, body, said):
    with answering(status, body) as url:
        assert said in refusal(tmp_path, url)


@pytest.mark.parametrize("listens, said", [(False, "Connection refused"), (True, "stalled")])
def test_a_server_that_refuses_or_stalls(tmp_path, listens, said):
    with socket.create_server(("127.0.0.1", 0)) if listens else socket.socket() as ours:
        if not listens:
            ours.bind(("127.0.0.1", 0))
        assert said in refusal(tmp_path, f"http://127.0.0.1:{ours.getsockname()[1]}")

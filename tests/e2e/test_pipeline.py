"""The data path on the model, judged from the records that a run leaves."""
import json
import shutil
import subprocess

import h5py
import numpy as np
import pytest

from by_hand import Pipeline, Trial
from harness import (ACK, ACK_REQ, BIN, CNP, ICRC_GOOD, ROOT, SENT, TIMEOUT, Run, anytest, run,
                     run_into, set_flags)

US = 1000
CE = 3
SCENARIO = "np/cnp-line-rate"
PACKET_NS = 1106 * 8 / 100  # 1024 B over IPv4 at 100 Gb/s
CNP_NS = 98 * 8 / 100
PACERS = ["timestamp", "filler", "clock"]
BUSY = {"duration": "500us", "flows.senders": 2, "flows.qps": 3, "flows.jitter": 0.3,
        "flows.rate": "80%", "model.noise": "200ns",
        "rules": '({ action = "drop"; probability = 0.002; })'}


def record(folder, sets, scenario=SCENARIO):
    """A run whose verdict does not matter, as long as its trial was completed."""
    made = run(folder, scenario, sets, status=None)
    assert made.done.returncode != 2 and made.trials()[0]["complete"], made.done.stderr
    return made


def streams(made):
    return {path.stem: made.records(path.stem).tobytes()
            for path in (made.folder / "streams").iterdir()}


def analyze(folder):
    return json.loads(anytest("analyze", folder, "--json").stdout)


def np_scenario(flows="", more="", duration="300us"):
    return f'role = "np"; duration = "{duration}"; flows = ({{ {flows} }}); {more}'


def only(rows, opcode):
    return rows[rows["opcode"] == opcode]


def assert_all_acknowledged(trial, lanes=1):
    """The device answers only intact packets that come in order, so its ACKs vouch for ours."""
    for lane in range(lanes):
        sent, received = trial.records(f"tx{lane}"), trial.records(f"rx{lane}")
        asked, acks = sent[sent["flags"] & ACK_REQ != 0], only(received, ACK)
        assert len(asked) and np.all(sent["kind"] == SENT)
        assert np.array_equal(asked[["flow", "psn"]], acks[["flow", "psn"]])
        assert not np.any(acks["syndrome"] & 0x60) and np.all(received["flags"] & ICRC_GOOD)


def gigabits(rows, from_us, until_us):
    inside = (rows["time_ns"] >= from_us * US) & (rows["time_ns"] < until_us * US)
    return rows[inside]["wire_bytes"].sum() * 8 / ((until_us - from_us) * US)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    return record(tmp_path_factory.mktemp("busy") / "run", BUSY | {"tester.mode": "processes"})


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    with Pipeline(tmp_path_factory.mktemp("pipeline")) as running:
        yield running


@pytest.fixture(scope="module", params=PACERS)
def paced(request, tmp_path_factory):
    with Pipeline(tmp_path_factory.mktemp("paced"), sets={"tester.pacer": request.param}) as each:
        each.pacer = request.param
        yield each


def test_five_separate_processes_run(busy):
    pids = {stage["name"]: stage["pid"] for stage in busy.trials()[0]["hosts"][0]["stages"]}
    assert set(pids) == {"primary", "tx0", "rx0", "verbs", "logger"}
    assert len(set(pids.values())) == 5


@pytest.mark.parametrize("interval_ns", [2000, 2035, 4000, 7777, 50_000, 200_000])
def test_cnps_come_at_the_models_interval(pipeline, interval_ns):
    trial = pipeline.trial(np_scenario('ecn = "ce";', duration="2ms"),
                           f"model.np.cnp_interval = {interval_ns};")
    gaps = np.diff(only(trial.records("rx0"), CNP)["time_ns"])
    assert len(gaps) >= 9
    assert np.all(np.abs(gaps - interval_ns) <= max(0.02 * interval_ns, PACKET_NS + 2))


@pytest.mark.parametrize("sets", [{}, {"tester.mode": "solo"}, {"tester.tx_threads": 2},
                                  {"tester.ring_records": 256}], ids=str)
def test_one_seed_gives_the_same_records(busy, tmp_path, sets):
    again = record(tmp_path / "run", BUSY | sets)
    assert streams(again) == streams(busy)
    assert busy.counter("tx_rule_drops") and busy.counter("rx_frames")
    pids = {stage["pid"] for stage in again.trials()[0]["hosts"][0]["stages"]}
    assert len(pids) == (1 if "tester.mode" in sets else 5)


def test_another_seed_gives_other_records(busy, tmp_path):
    other = record(tmp_path / "run", BUSY | {"seed": 2})
    for stream in ("model-tx0", "model-rx0"):
        assert streams(other)[stream] != streams(busy)[stream]


def test_solo_is_chosen_with_a_notice_where_hugepages_cannot_be_had(busy, tmp_path):
    hide = 'for m in $(findmnt -rn -t hugetlbfs -o TARGET); do mount -t tmpfs -o ro none "$m"; done'
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-ec", hide + '; exec "$@"', "sh",
         "env", f"RUNTIME_DIRECTORY={tmp_path.parent}",
         BIN / "anytest", "run", SCENARIO, *set_flags(BUSY), "-o", tmp_path / "run"],
        capture_output=True, text=True, timeout=TIMEOUT)
    assert "anytest-solo" in done.stderr and "hugetlbfs" in done.stderr
    assert streams(Run(tmp_path / "run")) == streams(busy)


def test_two_lanes_share_the_load_and_repeat(tmp_path):
    sets = {"duration": "500us", "tester.lanes": 2, "flows.senders": 4, "flows.qps": 2}
    first, second = (record(tmp_path / name, sets) for name in "ab")
    trial = Trial.of(first)
    assert_all_acknowledged(trial, lanes=2)
    for lane, flows in enumerate([{0, 1, 4, 5}, {2, 3, 6, 7}]):
        assert set(only(trial.records(f"rx{lane}"), CNP)["flow"]) == flows
        assert gigabits(trial.records(f"tx{lane}"), 0, 500) == pytest.approx(50, rel=0.002)
    assert streams(first) == streams(second)


def test_one_senders_qps_share_the_lanes(tmp_path):
    trial = Trial.of(record(tmp_path / "run",
                            {"duration": "200us", "tester.lanes": 2, "flows.qps": 3}))
    assert_all_acknowledged(trial, lanes=2)
    for lane, flows in enumerate([{0, 2}, {1}]):
        assert set(only(trial.records(f"rx{lane}"), CNP)["flow"]) == flows
        assert gigabits(trial.records(f"tx{lane}"), 0, 200) == pytest.approx(
            100 * len(flows) / 3, rel=0.005)


def test_the_most_qps_and_senders(pipeline):
    trial = pipeline.trial(np_scenario(
        "senders = 256; qps = 256; same_qpns = true; message = 64; messages = 2;", duration="2ms"))
    assert_all_acknowledged(trial)
    assert list(np.bincount(only(trial.records("rx0"), ACK)["flow"])) == [2] * 65536


@pytest.mark.parametrize("sets, extra_bytes", [
    ({"link.ip": 6}, 20), ({"link.vlan": 100}, 4),
    ({"link.ip": 6, "link.vlan": 4094}, 24)], ids=str)
def test_ipv6_and_vlan(tmp_path, sets, extra_bytes):
    trial = Trial.of(record(tmp_path / "run", sets | {
        "duration": "200us", "phases": '({ at = "100us"; ecn = "ect0"; })'}))
    assert_all_acknowledged(trial)
    assert np.median(trial.records("tx0")["wire_bytes"]) == 1106 + extra_bytes
    assert 96 * US < only(trial.records("rx0"), CNP)["time_ns"][-1] < 104 * US


@pytest.mark.parametrize("verb", ["write", "send", "read"])
@pytest.mark.parametrize("role", ["np", "cp"])
def test_odd_sizes_share_the_templates_with_no_bad_icrc(pipeline, role, verb):
    sizes = [0, 1, 4099, 1023, 2056]
    groups = ", ".join(f'{{ verb = "{verb}"; message = {size}; messages = 400; rate = "15%";'
                       'open_loop = false; }' for size in sizes)
    trial = pipeline.trial(f'role = "{role}"; duration = "2ms"; flows = ({groups});')
    received = trial.records("rx0")
    ends = received[np.isin(received["opcode"], [0x0f, 0x10] if verb == "read" else [ACK])]
    assert list(np.bincount(ends["flow"])) == [400] * len(sizes)
    assert np.all(received["flags"] & ICRC_GOOD) and not np.any(received["syndrome"] & 0x60)


def device_times(trial):
    """When each packet began at the device, less a constant: each is acknowledged at its end."""
    assert_all_acknowledged(trial)
    sent = trial.records("tx0")
    seen_ns = only(trial.records("rx0"), ACK)["time_ns"] - sent["wire_bytes"] * 8 / 100
    return sent, seen_ns - seen_ns[0]


def test_line_rate_takes_few_send_calls(paced):
    trial = paced.trial(np_scenario("ack_every = 1;"))
    sent, seen_ns = device_times(trial)
    back_to_back_ns = np.cumsum(sent["wire_bytes"] * 8 / 100)[:-1]
    assert np.all(np.abs(seen_ns[1:] - back_to_back_ns) <= 2)
    assert gigabits(sent, 0, 300) == pytest.approx(100, rel=0.001)
    assert trial.counter("tx_frames") == len(sent)
    frames = len(sent) + trial.counter("tx_fillers")
    assert trial.counter("tx_calls") < frames / 32


@pytest.mark.parametrize("percent", [1, 37, 90, 97])
def test_gaps_reach_the_device(paced, percent):
    trial = paced.trial(np_scenario(f'verb = "send"; ack_every = 1; rate = "{percent}%";'))
    sent, seen_ns = device_times(trial)
    wanted_ns = np.arange(len(sent)) * PACKET_NS * 100 / percent
    assert len(sent) == pytest.approx(300 * US / PACKET_NS * percent / 100, abs=1)
    # Gaps are whole picoseconds, and the smallest filler takes 6.7 ns.
    allowed_ns = 2 + np.arange(len(sent)) * 0.0005 + 6.7 * (paced.pacer == "filler")
    assert np.all(np.abs(seen_ns - wanted_ns) <= allowed_ns)
    assert np.all(np.abs(seen_ns - (sent["time_ns"] - sent["time_ns"][0])) <= 2)
    assert trial.counter("tx_frames") == trial.counter("records", "tx0") == len(sent)
    assert (trial.counter("tx_fillers") > 0) == (paced.pacer == "filler")


def test_a_sequence_sets_each_packets_flow_ecn_and_gap(paced):
    trial = paced.trial(np_scenario('qps = 3; verb = "send"; ack_every = 1;', """repeat = 2;
        sequence = ({ flow = 2; gap = "10us"; }, { flow = 0; ecn = "ce"; gap = "333ns"; },
                    { flow = 1; count = 2; }, { flow = 2; ecn = "ect1"; gap = "70us"; });"""))
    sent, seen_ns = device_times(trial)
    assert list(sent["flow"]) == [2, 0, 1, 1, 2] * 2
    assert list(sent["tos"] & 3) == [2, CE, 2, 2, 1] * 2
    gaps_ns = [10 * US, 333, PACKET_NS, PACKET_NS, 70 * US] * 2
    seen_ns[sent["tos"] & 3 == CE] -= CNP_NS  # their ACKs wait behind a CNP
    assert list(seen_ns + 10 * US) == pytest.approx(list(np.cumsum(gaps_ns)), abs=2)
    assert list(only(trial.records("rx0"), CNP)["flow"]) == [0, 0]


def test_several_ports_are_paced_and_recorded_in_order(paced):
    trial = paced.trial('role = "cp"; duration = "100us";'
                        'flows = ({ senders = 3; rate = "285%"; jitter = 0.05; });')
    sent = trial.records("tx0")
    assert np.all(np.diff(sent["time_ns"]) >= 0)
    for port in range(3):
        assert gigabits(sent[sent["port"] == port], 0, 100) == pytest.approx(95, rel=0.005)
    assert trial.counter("rx_frames") == len(sent)


def test_phases_start_and_stop_change_the_load(paced):
    trial = paced.trial("""role = "np"; duration = "500us";
        flows = ({ name = "a"; rate = "20%"; }, { rate = "10%"; start = "100us"; stop = "300us"; });
        phases = ({ at = "100us"; flows = "a"; rate = "80%"; ecn = "ce"; },
                  { at = "200us"; flows = "a"; rate = 0; },
                  { at = "400us"; flows = "a"; rate = "50Gbps"; ecn = "ect0"; });""")
    assert_all_acknowledged(trial)
    sent = trial.records("tx0")
    for flow, rates in enumerate([[20, 80, 0, 0, 50], [0, 10, 10, 0, 0]]):
        rows = sent[sent["flow"] == flow]
        seen = [gigabits(rows, us, us + 100) for us in range(0, 500, 100)]
        assert seen == pytest.approx(rates, abs=0.2)
    marked = sent[sent["tos"] & 3 == CE]
    assert set(marked["flow"]) == {0} and gigabits(marked, 0, 500) == pytest.approx(16, abs=0.1)


def test_stock_tools_open_the_streams(busy):
    path = busy.folder / "streams" / "model-tx0.h5"
    with h5py.File(busy.folder / "trace.h5", "r") as trace:
        rows = trace["streams/model-tx0"][:]
    assert rows.dtype.itemsize == 32 and len(rows) == busy.counter("tx_frames") + busy.counter(
        "tx_rule_drops")
    dump = subprocess.run(["h5dump", "-d", "records", "-s", "7", "-c", "1", path], check=True,
                          capture_output=True, text=True, timeout=TIMEOUT).stdout
    assert f"( {len(rows)} )" in dump and f" {rows[7]['psn']}," in dump


def test_a_moved_folder_gives_the_same_result(tmp_path):
    result = record(tmp_path / "run", {"duration": "1ms"}).result
    moved = (tmp_path / "run").rename(tmp_path / "moved élan")
    (moved / "result.json").unlink()
    assert "np.cnp_interval" in result["measured"]
    assert analyze(moved) == result


def test_a_stored_run_of_format_1_still_opens(tmp_path):
    stored = Run(shutil.copytree(ROOT / "tests" / "data" / "format-1", tmp_path / "stored"))
    assert [len(stored.records(f"model-{stage}")) for stage in ("tx0", "rx0")] == [120, 27]
    result = analyze(stored.folder)
    assert (result["packets"]["ce"], result["packets"]["cnp"]) == (120, 20)
    interval = result["measured"]["np.cnp_interval"]
    assert interval["low"] <= 2000 <= interval["high"] <= interval["low"] + 400


def test_stages_started_by_hand_serve_and_leave_together(tmp_path):
    with Pipeline(tmp_path) as started:
        stages = started.ask("status")["stages"]
        assert sorted(stage["pid"] for stage in stages) == sorted(
            process.pid for process in started.processes.values())
        assert_all_acknowledged(started.trial(np_scenario()))
    assert [process.returncode for process in started.processes.values()] == [0] * 5


def test_a_search_runs_as_threads_and_records_what_processes_do(tmp_path):
    def search(mode):
        done = run_into(tmp_path / mode, "fingerprint", "--role", "np", sets={"tester.mode": mode},
                        status=0)
        return done.result["about"]["hosts"][0]["mode"], [
            stream["checksum"] for trial in done.trials()
            for stream in trial["hosts"][0]["streams"]]

    (chosen, sums), (forced, others) = search("auto"), search("processes")
    assert (chosen, forced) == ("solo", "processes") and sums == others


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("mode", ["processes", "solo"])
def test_a_driver_gives_templates_back_on_any_thread(tmp_path, mode, threads):
    """A lane has 1,024 of them, and only a process's main thread has one of DPDK's caches."""
    scenario = tmp_path / "many.cfg"
    scenario.write_text('role = "np"; duration = "1s"; record = "summary";'
                        'flows = ({ message = 1024; messages = 5000; open_loop = true; });')
    done = run(tmp_path / "run", scenario, {"tester.mode": mode, "tester.tx_threads": threads,
                                            "link.rate": "100Gbps"}, "null", status=None)
    assert done.counter("tx_frames") == 5000

"""anytest replay, the collectives, and a workload as the load of a diagnosis, on the model."""
import bz2

import numpy
import pytest

import pcaps
from harness import COMPLETED, POSTED, RECEIVE_COMPLETED, VERBS, Run, anytest, run, run_into
from pcaps import Frame
from traced import READ, SEND, WRITE, Process, analyze, counts, replay, ring, trace
from traffic import US, Link, capture


def slow_receiver(nic):
    return {"model.fault.key": "np.drain_rate", "model.fault.value": "25Gbps",
            "model.fault.device": nic, "model.switch.pfc": "true"}


def times(done, step, flow=0):
    rows = done.records("model-verbs")
    rows = rows[(rows["kind"] == VERBS) & (rows["opcode"] == step) & (rows["flow"] == flow)]
    return rows["time_ns"].astype("int64")


def test_a_real_trace_replays_with_the_same_counts(tmp_path):
    trace(tmp_path / "trace", "threads=3", "count=64", "batch=4", "size=9000")
    done = replay(tmp_path / "run", tmp_path / "trace")
    assert counts(done.result) == counts(analyze(tmp_path / "trace", status=None))
    assert "mtu = 2048;" in done.result["setup"]["scenario"]
    assert done.result["verdict"].startswith("Simulated") and done.result["valid"]


def test_bursts_pauses_verbs_and_classes_are_kept(tmp_path, write_job):
    process = Process(0)
    process.qp(1, 1, 1, dscp=10)
    process.qp(2, 2, 1, dscp=40)
    for burst in range(5):
        for n, verb in enumerate((WRITE, SEND, READ, WRITE)):
            process.post(1000 + burst * 10**6 + n * 200, 1, 1000 * (n + 1), verb)
    process.post(2 * 10**6 + 1000, 2, 0)
    done = replay(tmp_path / "run", write_job(tmp_path / "trace", [process]))
    assert counts(done.result) == {"qps": 2, "requests": 21, "bytes": 50000,
                                   "by_verb": {"write": 11, "send": 5, "read": 5}}
    posts = times(done, POSTED)
    assert list(posts - posts[0]) == [b * 10**6 + n * 200 for b in range(5) for n in range(4)]
    assert times(done, POSTED, 1)[0] - posts[0] == 2 * 10**6
    said = anytest("replay", tmp_path / "trace", "--dry-run", status=0).stdout
    assert "DSCP 10" in said and "DSCP 40" in said


@pytest.mark.parametrize("device, gap_ns", [("mlx5_0", 500_000), ("rxe0", 100_000)])
def test_a_software_nics_time_in_the_post_call_is_no_pause(tmp_path, write_job, device, gap_ns):
    process = Process(0)
    process.device = device
    process.qp(1, 1, 1)
    for n in range(5):
        process.post(1000 + n * 500_000, 1, 4096, took=400_000)
    done = replay(tmp_path / "run", write_job(tmp_path / "trace", [process]), status=None)
    assert numpy.diff(times(done, POSTED)) == pytest.approx([gap_ns] * 4, rel=0.01)


def test_a_request_that_waited_waits_again(tmp_path, write_job):
    """The original waited 1 ms each time. Here the wait is this fabric's, and the 30 us stay."""
    process = Process(0)
    process.qp(1, 1, 1)
    for n in range(20):
        process.post(1 + n * 1_030_100, 1, 65536)
        process.completion(1 + n * 1_030_100 + 1_000_100, 1, 10**6)
    write_job(tmp_path / "trace", [process])
    for delay in "1us", "40us":
        done = replay(tmp_path / delay, tmp_path / "trace", sets={"model.link_delay": delay})
        pauses = times(done, POSTED)[1:] - times(done, COMPLETED)[:-1]
        assert len(pauses) == 19 and 30_000 <= pauses.min() and pauses.max() <= 40_000
        assert "slowness did not come back" in done.result["verdict"]


@pytest.fixture(scope="module")
def slow_ring(tmp_path_factory, write_job):
    return write_job(tmp_path_factory.mktemp("ring"), ring(4, slow=1))


def test_the_report_says_whether_the_symptom_came_back(tmp_path, slow_ring):
    done = replay(tmp_path / "sound", slow_ring)
    assert done.value("replay.symptom_came_back") is False
    assert "slow path at gpu1 mlx5_0 did not come back" in done.result["verdict"]
    assert counts(done.result) == counts(analyze(slow_ring, status=1))
    assert all(times(done, POSTED, 1)[1:] > times(done, RECEIVE_COMPLETED, 0)[:-1])
    done = replay(tmp_path / "sick", slow_ring, sets=slow_receiver("sender2"), status=1)
    assert done.value("replay.symptom_came_back") and "came back" in done.result["verdict"]
    assert done.result["findings"][0]["device"].endswith("model sender2")
    anytest("export", tmp_path / "sick", "--hdf5", tmp_path / "shared.h5", "--redact", status=0)
    assert "gpu1" not in anytest("analyze", tmp_path / "shared.h5", "--json", status=1).stdout


def test_a_late_rank_is_late_again(tmp_path, write_job):
    done = replay(tmp_path / "run", write_job(tmp_path / "trace", ring(4, late=2)), status=1)
    assert done.finding_keys == ["host.straggler"]
    assert "keeps each rank's pauses" in done.result["verdict"]


def test_a_large_job_is_cut_to_the_part_around_its_slowest_host(tmp_path, write_job):
    write_job(tmp_path / "trace", ring(30, steps=12, size=1 << 17, slow=20))
    done = replay(tmp_path / "run", tmp_path / "trace")
    assert "30 NICs, so it is cut to the 9 around its slowest, gpu20" in done.result["warnings"][0]
    [nodes] = (table["rows"] for table in done.result["tables"] if "original" in table["title"])
    assert [row[0] for row in nodes] == [f"gpu{n} mlx5_0" for n in range(16, 25)]
    assert done.result["application"]["requests"] == 8 * 12


def test_a_cut_in_time_leaves_no_request_waiting_in_vain(tmp_path, slow_ring):
    anytest("analyze", slow_ring, "--write-scenario", tmp_path / "cut.cfg", "--bytes", "10MiB")
    done = run(tmp_path / "run", tmp_path / "cut.cfg")
    assert 36 <= done.result["application"]["requests"] <= 40
    assert "Only the first" in done.result["warnings"][0]


def test_a_cut_in_time_does_not_rest_on_the_hosts_clocks(tmp_path, write_job):
    write_job(tmp_path / "trace", ring(4, clocks={1: 20 * 10**6, 3: -5 * 10**6}))
    anytest("analyze", tmp_path / "trace", "--write-scenario", tmp_path / "cut.cfg", "--bytes",
            "10MiB")
    result = run(tmp_path / "run", tmp_path / "cut.cfg").result
    assert 32 <= result["application"]["requests"] <= 40
    assert result["measured"]["replay.original_rate"]["value"] > 200e9


def test_a_request_that_is_shortened_is_warned_of(tmp_path, write_job):
    process = Process(0)
    process.qp(1, 1, 1)
    process.post(1, 1, 1 << 31)
    text = anytest("analyze", write_job(tmp_path, [process]), "--write-scenario", "-").stdout
    assert "more than 1 GiB are cut" in text


def test_a_nic_that_writes_and_is_read_stays_within_the_limit(tmp_path, write_job):
    processes = [Process(0), Process(1)]
    for process, verb in zip(processes, (WRITE, READ)):
        process.qp(1, 1 - process.host, 1)
        for n in range(20):
            process.post(1 + n * 200, 1, 65536, verb)
    done = replay(tmp_path / "run", write_job(tmp_path / "trace", processes),
                  sets={"limits.rate": "5Gbps"})
    assert 4e9 < done.value("replay.rate") <= 5e9 * 20 / 19


def test_limits_bind_a_replay(tmp_path, slow_ring):
    done = replay(tmp_path / "rate", slow_ring, sets={"limits.rate": "5Gbps"}, status=3)
    assert "limits.rate held" in done.result["verdict"]
    assert numpy.diff(times(done, POSTED)).min() >= (1 << 18) * 8 / 5
    done = replay(tmp_path / "time", slow_ring, sets={"limits.duration": "200us"}, status=3)
    assert "of the workload's 96 requests" in done.result["verdict"]


def test_too_few_nics_are_refused(tmp_path, slow_ring):
    assert "too few NICs" in replay(tmp_path, slow_ring, testbed="null", status=2).done.stderr
    said = run(tmp_path, "e2e/ring-allreduce", {"workload.ranks": 12}, status=2).done.stderr
    assert "needs 12 NICs, and the testbed has 9" in said


@pytest.mark.parametrize("text, words", [
    ("requests = ({ qp = 1; bytes = 1; });", "workload.qps lists 1"),
    ("requests = ({ bytes = 1; received = 1; });", "name a QP that ends at node 0"),
    ('requests = ({ bytes = 1; }); collective = "all_to_all";', "either a collective"),
])
def test_a_workload_that_contradicts_itself_is_refused(tmp_path, text, words):
    (tmp_path / "s.cfg").write_text('role = "e2e"; duration = "1ms"; flows = ({}); workload = {'
                                    f"nodes = ({{}}, {{}}); qps = ({{ from = 0; to = 1; }}); {text}"
                                    "};")
    assert words in run(tmp_path / "run", tmp_path / "s.cfg", status=2).done.stderr


@pytest.mark.parametrize("scenario, factor, messages", [("ring-allreduce", 2 * 3 / 4, 4 * 6),
                                                        ("all-to-all", 3 / 4, 4 * 3)])
def test_a_collective_has_the_bus_bandwidth_of_nccl_tests(tmp_path, scenario, factor, messages):
    size, steps = 4 << 20, 6
    done = run(tmp_path, f"e2e/{scenario}", {"workload.ranks": 4, "workload.size": size,
                                             "workload.steps": steps, "workload.compute": "50us"})
    assert counts(done.result)["bytes"] == steps * messages * size // 4
    rows = done.records("model-verbs")
    span = int(rows[rows["opcode"] == COMPLETED]["time_ns"].max() - rows["time_ns"].min())
    step_ns = (span - (steps - 1) * 50_000) / steps
    assert done.value("collective.step_time") == pytest.approx(step_ns, rel=0.001)
    bus = done.value("collective.bus_bandwidth")
    assert bus == pytest.approx(size * 8e9 / step_ns * factor, rel=0.001) and 70e9 < bus < 100e9


@pytest.mark.parametrize("scenario", ["ring-allreduce", "all-to-all"])
def test_a_faulty_nic_is_the_straggler_of_a_collective(tmp_path, scenario):
    sets = {"workload.ranks": 6, "workload.size": "2MiB", **slow_receiver("sender3")}
    [finding] = run(tmp_path, f"e2e/{scenario}", sets, status=1).result["findings"]
    assert (finding["key"], finding["device"]) == ("path.straggler", "model sender3")


def test_a_nic_that_drops_until_timeouts_is_the_straggler_too(tmp_path):
    sets = {"workload.ranks": 4, "workload.size": "4MiB", "workload.steps": 1,
            **slow_receiver("sender3"), "model.switch.pfc": "false"}
    [finding] = run(tmp_path, "e2e/ring-allreduce", sets, status=1).result["findings"]
    assert finding["key"] == "path.straggler" and finding["device"].endswith("model sender3")


def test_a_diagnosis_explains_the_workloads_straggler(tmp_path, slow_ring):
    sets = {**slow_receiver("sender5"), "workload.nodes.2.nic": "sender5"}
    done = run_into(tmp_path / "run", "diagnose", "--role", "np", "--device", "sender5",
                    "--workload", slow_ring, sets=sets, status=1)
    [finding] = done.result["findings"]
    assert (finding["key"], finding["device"], finding["explains"]) == (
        "np.drain_rate", "model sender5", ["slow"])
    rates = []
    for name, change in ("as-is", []), ("mended", ["--set", "np.drain_rate=unlimited"]):
        anytest("whatif", done.folder, "--workload", slow_ring, *change, "-o", tmp_path / name)
        rates.append(Run(tmp_path / name).value("replay.rate"))
    assert rates[1] > 2.5 * rates[0]


def test_the_plan_has_the_workload_in_place_of_the_usual_loads(slow_ring):
    plan = anytest("diagnose", "--workload", slow_ring, "--dry-run", status=0).stdout
    assert "e2e  the workload" in plan and "symptom." not in plan


def test_a_read_that_is_resumed_in_a_capture_is_replayed_once(tmp_path):
    link = Link()
    for at, psn, packets, seen in (0, 0, 8, 3), (100 * US, 3, 5, 5), (200 * US, 8, 8, 8):
        link.request(at, psn, 0x0c, pcaps.reth(packets * 1024))
        for n in range(seen):
            opcode = 0x0d if n == 0 else 0x0f if n == packets - 1 else 0x0e
            link.reply(at + (3 + n) * US, link.first_psn + psn + n, opcode,
                       (b"" if opcode == 0x0e else pcaps.aeth()) + bytes(1024))
    (tmp_path / "c.pcap").write_bytes(capture(link.frames))
    text = anytest("analyze", tmp_path / "c.pcap", "--write-scenario", "-").stdout
    assert text.count('verb = "read"') == text.count("bytes = 8192;") == 2


def test_a_captured_ring_keeps_its_pairs_and_bursts(tmp_path):
    frames = [Frame(burst * 10**6 + n * 350 + host * 10, pcaps.roce(
        f"10.0.0.{host + 1}", f"10.0.0.{(host + 1) % 4 + 1}", [0x00, 0x01, 0x01, 0x02][n % 4], 7,
        burst * 32 + n, bytes(4096))) for burst in range(3) for n in range(32) for host in range(4)]
    (tmp_path / "ring.pcap").write_bytes(pcaps.pcap(frames + frames[-4:]))
    done = replay(tmp_path / "run", tmp_path / "ring.pcap")
    assert counts(done.result) == {"qps": 4, "requests": 96, "bytes": 96 * 16384,
                                   "by_verb": {"send": 96}}
    assert sorted((peer["from"][-1], peer["to"][-1]) for peer in
                  done.result["application"]["peers"]) == list(zip("0123", "1230"))
    posts = times(done, POSTED)
    assert list(posts - posts[0]) == [burst * 10**6 for burst in range(3) for _ in range(8)]


def test_a_compressed_capture_is_not_taken_for_a_scenario(tmp_path):
    frames = [Frame(n * 350, pcaps.roce("10.0.0.1", "10.0.0.2", 0x04, 7, n, bytes(64)))
              for n in range(3000)]
    packed = bz2.compress(pcaps.pcap(frames))
    assert 0 not in packed[:64]
    (tmp_path / "job.pcap.bz2").write_bytes(packed)
    assert counts(replay(tmp_path / "run", tmp_path / "job.pcap.bz2").result)["requests"] == 3000

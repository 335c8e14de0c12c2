"""`anytest export --csv --rates`, against sums that are made here from the records or frames."""
import csv
import io
from collections import Counter

import pytest

import pcaps
import traced
from harness import COMPLETED, RECEIVED, SENT, VERBS, Run, anytest, run
from test_export import TESTBED, assert_hidden

BRIEF = {"duration": "400us"}
WRITES, SENDS, READ_RESPONSES = range(6, 12), range(6), range(13, 17)
FRAMING_BYTES = 24


def rates(*words):
    text = anytest("export", *words, "--csv", "-", "--rates", status=0).stdout
    rows = [{key: int(cell) if cell.isdigit() else cell for key, cell in row.items()}
            for row in csv.DictReader(io.StringIO(text))]
    assert all(abs(row["rate_bps"] - row["bytes"] * 8e9 / row["bin_ns"]) <= 0.5 for row in rows)
    return rows


def cells(rows, key="flow"):
    return +Counter({(row[key], row["time_ns"]): row["bytes"] for row in rows})


def column(rows, name):
    return {row[name] for row in rows}


def summed(done, stream, kind, opcodes, bin_ns, message_bytes=0):
    records, sums = done.records(stream), Counter()
    start_ns = done.trials()[0]["hosts"][0]["start_ns"]
    for time_ns, flow, opcode, size in records[records["kind"] == kind][
            ["time_ns", "flow", "opcode", "wire_bytes"]].tolist():
        if opcode in opcodes:
            sums[flow, (time_ns - start_ns) // bin_ns * bin_ns] += message_bytes or size
    assert len(sums) > 5
    return sums


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return run(tmp_path_factory.mktemp("plain"), "np/cnp-line-rate", {**BRIEF, "flows.qps": 3})


def test_what_the_tester_sends_to_a_nic(plain):
    rows = rates(plain.folder)
    assert column(rows, "bin_ns") == {5000} and column(rows, "counted") == {"sent"}
    assert cells(rows) == summed(plain, "model-tx0", SENT, WRITES, 5000)
    assert column(rows, "dst_ip") == {"198.18.0.2"} and len(rows) == 3 * 80
    assert cells(rates(plain.folder, "--bin", "7us")) == summed(plain, "model-tx0", SENT, WRITES,
                                                                7000)


def test_summary_mode_gives_the_same_in_multiples_of_its_bins(plain, tmp_path):
    run(tmp_path, "np/cnp-line-rate", {**BRIEF, "flows.qps": 3, "record": "summary", "bin": "20us"},
        status=None)
    assert rates(tmp_path) == rates(plain.folder, "--bin", "20us")
    assert rates(tmp_path, "--bin", "30us") == rates(plain.folder, "--bin", "40us")


def test_a_read_counts_its_responses(tmp_path):
    done = run(tmp_path, "np/cnp-line-rate", {**BRIEF, "flows.verb": "read"}, status=None)
    rows = rates(tmp_path, "--bin", "10us")
    assert column(rows, "src_ip") == {"198.18.0.2"} and column(rows, "counted") == {"received"}
    assert cells(rows) == summed(done, "model-rx0", RECEIVED, READ_RESPONSES, 10_000)


def test_a_switch_test_counts_each_frame_once_as_it_arrived(tmp_path):
    done = run(tmp_path, "cp/one-way-delay", BRIEF, status=None)
    assert cells(rates(tmp_path, "--bin", "50us")) == summed(done, "model-rx0", RECEIVED, SENDS,
                                                             50_000)


def test_end_to_end_counts_completions_and_shows_an_idle_qp(tmp_path):
    done = run(tmp_path, "e2e/incast", {
        "duration": "1ms", "flows": '({ senders = 2; qps = 2; message = "16KiB"; rate = "50%"; },'
                                    '{ first_sender = 2; rate = 0; })'}, status=None)
    rows = rates(tmp_path, "--bin", "100us")
    assert column(rows, "counted") == {"completed"}
    assert cells(rows) == summed(done, "model-verbs", VERBS, [COMPLETED], 100_000, 16384)
    idle = [row["bytes"] for row in rows if row["flow"] == 4]
    assert len(idle) >= 10 and not any(idle)


def test_each_trial_of_a_sweep_has_its_own_rows(tmp_path):
    anytest("sweep", "np/cnp-line-rate", "--set", "duration=200us", "--vary", "flows.qps=1,2",
            "-o", tmp_path, status=0)
    rows, sent = rates(tmp_path), Run(tmp_path).records("model-tx0")
    assert {(row["trial"], row["flow"]) for row in rows} == {(0, 0), (1, 0), (1, 1)}
    assert sum(row["bytes"] for row in rows) == sent["wire_bytes"][sent["kind"] == SENT].sum()


def test_an_application_and_its_replay_count_each_request_at_its_size(tmp_path, write_job):
    first, second = traced.Process(0), traced.Process(1)
    first.qp(1, 1, 2)
    second.qp(2, 0, 1)
    for process, qp, ns, size, verb in ((first, 1, 5000, 1000, traced.WRITE),
                                        (first, 1, 105_000, 70_000, traced.READ),
                                        (second, 2, 305_000, 300, traced.WRITE)):
        process.post(ns, qp, size, verb)
        process.completion(ns + 20_000, qp)
    write_job(tmp_path / "job", [first, second])
    rows = rates(tmp_path / "job", "--bin", "100us")
    assert {(row["src_ip"], row["src_qp"], row["time_ns"], row["bytes"]) for row in rows
            if row["bytes"]} == {(traced.address(0), 1, 0, 1000),
                                 (traced.address(1), 2, 100_000, 70_000),
                                 (traced.address(1), 2, 300_000, 300)}
    assert len(rows) == 3 * 4
    traced.replay(tmp_path / "replay", tmp_path / "job", status=None)
    assert [row["bytes"] for row in rates(tmp_path / "replay") if row["bytes"]] == [
        1000, 70_000, 300]


def test_a_capture_in_two_files_with_a_silence(tmp_path):
    frames = [pcaps.Frame(pcaps.EPOCH_NS + n * 3000, pcaps.roce(
        "10.0.0.1", "10.0.0.2", 4, 7 + n % 2, n // 2, bytes(4 + n % 9 * 4)))
              for n in range(2000) if not 500 < n < 900]
    for name, part in ("a", frames[:700]), ("b", frames[700:]):
        (tmp_path / name).write_bytes(pcaps.pcap(part, nano=True))
    rows, sums = rates(tmp_path / "b", tmp_path / "a"), Counter()
    for time_ns, data in frames:
        sums[data[49], (time_ns - pcaps.EPOCH_NS) // 50_000 * 50_000] += len(data) + FRAMING_BYTES
    assert cells(rows, "dst_qp") == sums and len(rows) == 2 * 120


def test_names_are_redacted_and_start_no_formula(tmp_path):
    (tmp_path / "site.cfg").write_text(TESTBED)
    run(tmp_path / "run", "np/cnp-line-rate", {**BRIEF, "name": "=1+1,x", "flows.name": "cx7rx"},
        tmp_path / "site.cfg", status=None)
    rows = rates(tmp_path / "run")
    assert (column(rows, "label"), column(rows, "group")) == ({"'=1+1,x"}, {"cx7rx"})
    anytest("export", tmp_path / "run", "--csv", tmp_path / "r.csv", "--rates", "--redact",
            status=0)
    assert_hidden(tmp_path / "r.csv")


@pytest.mark.parametrize("words", [["--hdf5", "a", "--rates"], ["--csv", "a", "--bin", "1us"],
                                   ["--csv", "a", "--rates", "--bin", "5"],
                                   ["--csv", "a", "--rates", "--bin", "0us"],
                                   ["--csv", "a", "--rates", "."]])
def test_bad_usage_writes_nothing(plain, tmp_path, words):
    assert anytest("export", plain.folder, *words, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())

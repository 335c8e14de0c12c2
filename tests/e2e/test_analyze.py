"""`anytest analyze` on run folders: its files, its refusals, and damaged traces."""
import json
import shutil

import h5py
import pytest

from harness import ACK, CNP, anytest, run
from pcaps import EPOCH_NS, Frame, aeth, pcap, reth, roce


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return run(tmp_path_factory.mktemp("analyze") / "run", "np/cnp-line-rate", {"duration": "2ms"})


@pytest.fixture
def bare(original, tmp_path):
    """A copy of the run, elsewhere, that holds the trace alone."""
    folder = tmp_path / "moved"
    shutil.copytree(original.folder / "streams", folder / "streams")
    shutil.copy(original.folder / "trace.h5", folder)
    return folder


def test_a_moved_trace_gives_the_same_bytes(original, bare):
    done = anytest("analyze", bare / "trace.h5", status=0)
    assert done.stdout.startswith("Simulated")
    assert done.stdout.endswith(f"{bare}/report.html\n")
    for name in ("result.json", "report.html"):
        assert (bare / name).read_bytes() == (original.folder / name).read_bytes()
    assert anytest("analyze", bare, "--json").stdout == (bare / "result.json").read_text()


def test_counts_agree_with_the_streams(original):
    sent, received = original.records("model-tx0"), original.records("model-rx0")
    assert original.result["packets"]["roce"] == len(sent) + len(received)
    assert original.value("np.cnp_count") == (received["opcode"] == CNP).sum()


def test_an_earlier_result_is_never_overwritten(bare, tmp_path):
    out = tmp_path / "new" / "out"
    assert anytest("analyze", bare, "-o", out, "--quiet", status=0).stdout == ""
    assert sorted(path.name for path in out.iterdir()) == ["report.html", "result.json"]
    (out / "result.json").write_text("mine")
    assert "already holds" in anytest("analyze", bare, "-o", out, status=2).stderr
    assert (out / "result.json").read_text() == "mine"
    anytest("analyze", bare, "--no-files", status=0)
    anytest("analyze", bare, "--trials", "0..0", status=0)
    assert not (bare / "result.json").exists()


@pytest.mark.parametrize("args, cause", [
    (["--trials", "3"], "no trial 3"), (["--trials", "2..1"], "--trials"),
    (["--jsn"], 'unknown option "--jsn"'), (["-o"], "needs a value"), (["other"], "give one")])
def test_bad_usage_is_named(original, args, cause):
    assert cause in anytest("analyze", original.folder, *args, status=2).stderr


def test_a_missing_part_is_an_error_and_not_a_silent_device(bare):
    (bare / "streams" / "model-rx0.h5").unlink()
    assert "model-rx0" in anytest("analyze", bare, status=2).stderr
    (bare / "trace.h5").unlink()
    assert "holds no trace.h5" in anytest("analyze", bare, status=2).stderr


def test_a_trial_that_was_cut_short_is_read_to_its_last_record(original, bare):
    trial = original.trials()[0]
    trial["complete"] = False
    for host in trial["hosts"]:
        del host["stop_ns"], host["end_ns"], host["stages"]
        for stream in host["streams"]:
            del stream["end_row"]
    with h5py.File(bare / "trace.h5", "r+") as file:
        file["trials"][0] = json.dumps(trial)
    result = json.loads(anytest("analyze", bare, "--json", status=3).stdout)
    assert [row["name"] for row in result["invariants"] if not row["held"]] == ["run_completed"]
    assert result["packets"] == original.result["packets"]


@pytest.mark.parametrize("nano", [True, False])
def test_a_capture_gives_the_cnp_interval(tmp_path, nano):
    frames, open_ns = [], 0
    for psn in range(4000):
        now = EPOCH_NS + psn * 331
        frames.append(Frame(now, roce("10.0.0.1", "10.0.0.2", 0x0a, 5, psn, reth(0), tos=3)))
        if psn % 16 == 0:
            frames.append(Frame(now + 1503, roce("10.0.0.2", "10.0.0.1", ACK, 9, psn, aeth())))
        if now >= open_ns:
            frames.append(Frame(now + 1201, roce("10.0.0.2", "10.0.0.1", CNP, 9, 0, bytes(16))))
            open_ns = now + 50_000
    (tmp_path / "a.pcap").write_bytes(pcap(sorted(frames), nano=nano))
    result = json.loads(anytest("analyze", tmp_path / "a.pcap", "--json", status=0).stdout)
    interval = result["measured"]["np.cnp_interval"]
    assert interval["low"] <= 50_000 <= interval["high"]
    assert interval["value"] == pytest.approx(50_000, rel=0.02)

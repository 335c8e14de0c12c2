"""Summary mode, and the checks of the disk and of recording."""
import numpy as np
import pytest

from harness import BIN_KIND, RECEIVED, SENT, Run, anytest, run

BIN_SENT = 1
SCENARIOS = {
    "np": 'role = "np"; duration = "2ms"; flows = ({ qps = 3; rate = "50%"; }); rules = ('
          '{ action = "mark"; probability = 0.1; },'
          '{ action = "corrupt"; psn = 700; round = 1; });',
    "rp": 'role = "rp"; duration = "1ms"; flows = ({ qps = 2; }); rules = ('
          '{ action = "cnp"; period = "300us"; });',
    "cp": 'role = "cp"; duration = "1ms"; flows = ({ senders = 2; rate = "150%"; '
          'open_loop = true; });',
}


def scenario(folder, role):
    (folder / "scenario.cfg").write_text(SCENARIOS[role])
    return folder / "scenario.cfg"


def is_data(rows):
    return np.isin(rows["kind"], (SENT, RECEIVED)) & (rows["opcode"] <= 0x0b)


@pytest.mark.parametrize("role, bin_ns", [("np", 1000), ("rp", 10**9), ("cp", 70000)])
def test_bins_tell_what_the_packets_do(tmp_path, role, bin_ns):
    full = run(tmp_path / "full", scenario(tmp_path, role))
    short = run(tmp_path / "short", scenario(tmp_path, role),
                {"record": "summary", "bin": f"{bin_ns}ns"})
    for member in ("packets", "measured", "invariants", "acknowledged"):
        assert short.result[member] == full.result[member]
    start_ns = full.trials()[0]["hosts"][0]["start_ns"]
    for stream in ("model-tx0", "model-rx0"):
        packets, rows = full.records(stream), short.records(stream)
        bins, data = rows[rows["kind"] == BIN_KIND], packets[is_data(packets)]
        assert (np.diff(rows["time_ns"].astype("i8")) >= 0).all()
        assert np.array_equal(rows[rows["kind"] != BIN_KIND], packets[~is_data(packets)])
        assert ((bins["syndrome"] & BIN_SENT > 0) == (stream == "model-tx0")).all()
        assert len(bins) < len(data) or not len(data)
        for flow in set(data["flow"]):
            its_bins, its_data = bins[bins["flow"] == flow], data[data["flow"] == flow]
            assert np.array_equal(
                np.bincount((its_bins["time_ns"].astype("i8") - start_ns) // bin_ns,
                            its_bins["aux"]),
                np.bincount((its_data["time_ns"].astype("i8") - start_ns) // bin_ns,
                            its_data["wire_bytes"]))


def test_a_measure_that_needs_packets_says_so(tmp_path):
    done = run(tmp_path, "np/cnp-line-rate", {"duration": "1ms", "record": "summary"})
    assert "single packets" in done.result["undetermined"]["cnp"]["reason"]
    assert "np.cnp_interval" not in done.result["measured"] and done.result["packets"]["cnp"] > 200


def test_a_run_too_large_for_the_disk_is_refused(tmp_path):
    done = anytest("run", "np/cnp-line-rate", "--set=duration=24h", "--set=link.rate=10Tbps",
                   "-o", tmp_path / "new" / "run", status=2)
    assert "record=summary" in done.stderr and "free" in done.stderr
    done = anytest("run", "e2e/incast", "--set=duration=24h", "--set=link.rate=10Tbps",
                   "-o", tmp_path / "new", status=2)
    assert "record=summary" not in done.stderr and "longer messages" in done.stderr
    assert not list(tmp_path.iterdir())
    anytest("run", "np/cnp-line-rate", "--set=duration=24h", "--set=flows.messages=10", "--dry-run",
            status=0)


def test_recording_does_not_disturb_the_model(tmp_path):
    anytest("run", scenario(tmp_path, "np"), "--check-recording", "-o", tmp_path / "run", status=0)
    check = Run(tmp_path / "run").result["recording"]
    assert check["disturbs"] is False and check["compared"][0]["without"] > 10000
    assert all(row["with_records"] == row["without"] for row in check["compared"])

"""How much of each frame rx checks, and what a result says of it."""
import json
import subprocess

import h5py
import numpy as np
import pytest

from harness import ICRC_BAD, ICRC_GOOD, ROOT, TIMEOUT, TOOLS, anytest, run

FRAMES = 8192
SENDER = 'role = "rp"; duration = "1s"; mtu = 1024; flows = ({ qps = 4; message = "64KiB"; });'


def brief_run(folder, sets):
    (folder / "sender.cfg").write_text(SENDER)
    return run(folder / "run", folder / "sender.cfg", {"duration": "100us", **sets})


@pytest.mark.parametrize("sets, share", [({}, 1), ({"tester.check_icrc": "off"}, 0)], ids=str)
def test_virtual_time_reads_every_payload_unless_told_not_to(tmp_path, sets, share):
    done = brief_run(tmp_path, sets)
    flags = done.records("model-rx0")["flags"] & (ICRC_GOOD | ICRC_BAD)
    assert len(flags) == done.counter("rx_payloads") > 500 and np.all(flags == share * ICRC_GOOD)
    assert done.result["observed"]["icrc_payload_share"] == share
    assert ("ICRC     not checked" in done.done.stdout) == (not share)


def test_the_share_read_is_reported_and_never_rounded_up(tmp_path):
    done = brief_run(tmp_path, {})

    def analyze_with(**counts):
        (trial,) = done.trials()
        trial["hosts"][0].pop("mbufs", None)  # to make room in a string of fixed length
        for stage in trial["hosts"][0]["stages"]:
            if stage["name"] == "rx0":
                stage["counters"].update(counts)
        with h5py.File(done.folder / "trace.h5", "r+") as file:
            file["trials"][0] = json.dumps(trial, separators=(",", ":"))
        return anytest("analyze", done.folder, status=0).stdout

    text = analyze_with(rx_payloads=100000, rx_payloads_unread=1)
    assert "checked for all headers and 99.9% of 100000 payloads" in text
    assert done.result["observed"]["icrc_payload_share"] == pytest.approx(0.99999)
    analyze_with(rx_payloads=0, rx_payloads_unread=0)  # as a run that has no such counters
    assert "icrc_payload_share" not in (done.folder / "result.json").read_text()


@pytest.mark.parametrize("policy, payloads, least, most", [
    ("auto", "alike", 1 / 16, 1 / 14), ("auto", "unlike", 1, 1), ("true", "alike", 1, 1)])
def test_a_lane_whose_queue_is_always_full(policy, payloads, least, most):
    done = json.loads(subprocess.check_output(
        [TOOLS / "rx_preloaded", str(FRAMES), payloads, SENDER, f"tester.check_icrc={policy}"],
        cwd=ROOT, timeout=TIMEOUT))
    assert (done["records"], done["acks"], done["icrc_bad"]) == (FRAMES, FRAMES // 64, 0)
    assert least <= 1 - done["unread"] / FRAMES <= most

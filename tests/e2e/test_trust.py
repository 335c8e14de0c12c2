"""Each invariant, broken on purpose, gives exit 3 with its name; and what the stages cost."""
import signal
import time

import h5py
import pytest

from harness import anytest, run, run_into
from kills import Victim, kill

STEADY = 'role = "np"; duration = "1ms"; flows = ({ rate = "100%"; }); measures = ["throughput"];'
INCAST = ('role = "cp"; duration = "1ms"; measures = ["throughput"];'
          'flows = ({ senders = 4; rate = "300%"; open_loop = true; });')
TWO_HOSTS = """base = "null"; link = { rate = "10Mbps"; }; hosts = (
    { name = "a"; ports = ({ name = "p"; device = "null"; roles = ["cp_sender"];
                             address = "198.18.0.1"; }); },
    { name = "b"; ports = ({ name = "p"; device = "null"; roles = ["cp_receiver"];
                             address = "198.18.0.2"; }); });"""
SLOW = {"duration": "4s", "flows.rate": "10Mbps", "tester.hang_timeout": "1h"}
CALM = {"tester.max_stall": "1h", "tester.lease": "1h"}  # a busy machine breaks nothing else


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


@pytest.fixture
def steady(tmp_path):
    return write(tmp_path, "steady.cfg", STEADY)


def expect_broken(done, name):
    assert done.done.returncode == 3, done.done.stdout + done.done.stderr
    assert f"{name} did not hold" in done.done.stdout
    assert name in [row["name"] for row in done.result["invariants"] if not row["held"]]
    assert done.result["valid"] is False and not done.result["findings"]


def stop_for(pid, seconds):
    assert kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    assert kill(pid, signal.SIGCONT)


def stage_row(done, name):
    row, = (stage for stage in done.result["stages"] if stage["name"] == name)
    return row


@pytest.mark.parametrize("record", ["packets", "summary"])
def test_a_rate_that_cannot_be_reached(tmp_path, steady, record):
    done = run(tmp_path / "run", steady, {"duration": "20ms", "record": record, **CALM}, "null", 3)
    expect_broken(done, "stimulus_rate")
    assert "throughput.sent" in done.result["undetermined"]


def test_a_load_that_was_not_sent_is_named_though_nothing_was_asked(tmp_path):
    bare = write(tmp_path, "bare.cfg", 'role = "np"; duration = "1ms"; flows = ({ qps = 1; });')
    verdict = run(tmp_path / "run", bare, {"model.tester.max_pps": 1000000}).result["verdict"]
    assert 'no finding, but flows "0" sent' in verdict and "stimulus_rate" in verdict


def test_a_sweep_names_the_trouble_that_a_run_would(tmp_path):
    done = anytest("sweep", write(tmp_path, "incast.cfg", INCAST), "--vary", "seed=1,2", "--set",
                   "flows.rate=50%", "--set", "model.switch.loss=0.2", "-o", tmp_path / "run",
                   status=0)
    assert "no finding at 2 points, but" in done.stdout and "did not arrive" in done.stdout


def test_a_question_left_open_by_a_spoilt_stimulus_has_no_verdict(tmp_path):
    expect_broken(run(tmp_path, "np/cnp-line-rate", CALM, "null", 3), "stimulus_rate")


@pytest.mark.parametrize("record", ["packets", "summary"])
def test_a_stopped_sender(tmp_path, steady, record):
    sets = {**SLOW, "record": record, "tester.lease": "1h"}
    with Victim(tmp_path / "run", steady, sets, "null") as victim:
        assert victim.until(victim.is_sending)
        for seconds in [0.3] + [0.05] * 9:  # each makes one packet late; 1 in 1,000 may be
            stop_for(victim.ready_pids()["tx0"], seconds)
            time.sleep(0.05)
        done = victim.finish()
    expect_broken(done, "no_stall")
    expect_broken(done, "packet_spacing")
    assert "invariant no_stall" in done.result["verdict"]
    assert stage_row(done, "tx0")["longest_stall_ns"] > 0.25e9
    assert done.result["packets"]["roce"] == done.counter("tx_frames")  # counts are not withheld


def test_a_stopped_stage_changes_nothing_in_virtual_time_but_is_reported(tmp_path, steady):
    sets = {"duration": "60ms", "record": "summary", "tester.hang_timeout": "1h"}
    with Victim(tmp_path / "run", steady, sets) as victim:
        assert victim.until(victim.is_sending)
        stop_for(victim.ready_pids()["rx0"], 2.3)
        done = victim.finish()
    assert done.done.returncode == 0 and done.result["valid"]
    assert any("was stopped for" in warning for warning in done.result["warnings"])
    assert stage_row(done, "rx0")["longest_stall_ns"] > 2e9
    assert done.result["measured"] == run(tmp_path / "calm", steady, sets).result["measured"]
    assert 0 < stage_row(done, "tx0")["cpu_share"] <= 1.1


def test_a_tiny_ring_and_the_check_of_recording(tmp_path, steady):
    done = run_into(tmp_path / "run", "run", steady, "--testbed", "null", "--check-recording",
                    sets={"duration": "300ms", "bin": "100ms", "tester.ring_records": 256, **CALM})
    expect_broken(done, "no_drops")
    expect_broken(done, "recording_harmless")
    assert done.result["recording"]["disturbs"] is True


def test_a_lapsed_lease(tmp_path, steady):
    with Victim(tmp_path / "run", steady, {**SLOW, "tester.lease": "300ms"}, "null") as victim:
        assert victim.until(victim.is_sending)
        stop_for(victim.process.pid, 1)
        done = victim.finish()
    expect_broken(done, "lease_held")


def test_a_pausing_switch(tmp_path):
    done = run(tmp_path / "run", write(tmp_path, "incast.cfg", INCAST),
               {"model.switch.pfc": "true"}, status=3)
    expect_broken(done, "no_pause")


def test_a_silent_device(tmp_path, steady):
    done = run(tmp_path / "run", steady, {"rules": '({ action = "corrupt"; })'}, status=3)
    expect_broken(done, "device_answered")


def test_a_device_that_was_asked_for_nothing_is_not_called_silent(tmp_path):
    done = run(tmp_path / "run", "np/cnp-line-rate", {"duration": "2us", "flows.ecn": "ect0"},
               status=3)
    assert "asked for an answer" in done.result["verdict"]


def test_clocks_that_are_not_known_to_agree(tmp_path):
    sets = {"duration": "50ms", "flows.senders": 1, "flows.rate": "10%",
            "tester.max_clock_error": "1ns", **CALM}
    done = run(tmp_path / "run", write(tmp_path, "incast.cfg", INCAST), sets,
               write(tmp_path, "two.cfg", TWO_HOSTS), None)
    expect_broken(done, "clocks_aligned")


def test_a_link_that_is_faster_than_stated(tmp_path, steady):
    done = run(tmp_path / "run", steady)
    with h5py.File(done.folder / "trace.h5", "r+") as trace:
        trace["trials"][0] = trace["trials"][0].replace(b"100Gbps", b"90Gbps")
    done.done = anytest("analyze", done.folder)
    expect_broken(done, "link_rate")


def test_a_short_jittered_load_is_not_taken_for_a_slow_tester(tmp_path):
    """With this seed, chance alone makes the few gaps a tenth longer than planned."""
    sets = {"duration": "10us", "flows.rate": "40%", "flows.jitter": 1, "seed": 1}
    done = run(tmp_path / "run", "np/cnp-line-rate", sets, status=None)
    [rate] = [row for row in done.result["invariants"] if row["name"] == "stimulus_rate"]
    assert done.value("throughput.sent") < 0.92 * 40e9 and rate["held"]


@pytest.mark.parametrize("since, aligned", [("start", False), ("first_packet", True)])
def test_clocks_must_agree_only_for_a_cnp_that_the_testers_clock_times(tmp_path, since, aligned):
    (tmp_path / "s.cfg").write_text(f"""role = "rp"; duration = "8ms";
        flows = ({{ rate = "1%"; start = "1ms"; }});
        rules = ({{ action = "cnp"; at = ["1100us"]; since = "{since}"; }});""")
    done = run(tmp_path / "run", tmp_path / "s.cfg", {"model.tester.clock_offset": "200us"},
               status=None)
    assert ("clocks_aligned" not in done.result["trials"][0]["broken"]) is aligned

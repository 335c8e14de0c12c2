"""What the model adds outside its own folder: the tester's flaws, counters and taps."""
import pytest
from scapy.contrib.roce import BTH
from scapy.utils import rdpcap

from harness import DROPPED, ACK, RECEIVED, SENT, run

US = 1000
SLOW_RECEIVER = {"model.switch.pfc": "true", "model.np.drain_rate": "50Gbps", "duration": "3ms",
                 "model.cp.xoff": "200KB", "model.tester.pause_frames": "false"}


def frames(done, stream, kind):
    records = done.records(f"model-{stream}")
    return records[records["kind"] == kind]


def run_sender(folder, flows, sets):
    scenario = folder / "sender.cfg"
    scenario.write_text('question = "?"; role = "rp"; duration = "1ms"; measures = ["throughput"];'
                        f"flows = ({flows});")
    return run(folder / "run", scenario, sets, status=None)


def broken(done):
    return {row["name"] for row in done.result["invariants"] if not row["held"]}


def test_a_slow_receiver_reaches_the_tester_only_as_counted_pauses(tmp_path):
    done = run(tmp_path, "np/cnp-line-rate", SLOW_RECEIVER, status=3)
    paused = {nic["name"]: [(row["direction"], row["priority"]) for row in nic["paused"]]
              for nic in done.result["nics"]}
    assert paused == {"p0": [("rx", 3)], "receiver0": [("tx", 3)]}
    assert done.counter("rx_pauses") == 0
    assert {"no_pause", "stimulus_rate"} <= broken(done)
    # What the receiver drains, and what the NIC, the switch and the port's queue hold.
    assert 50e9 * 3e-3 / 8 < frames(done, "tx0", SENT)["wire_bytes"].sum() < 50e9 * 3e-3 / 8 + 2e6


def test_the_counters_alone_enforce_the_pause_limit(tmp_path):
    done = run(tmp_path, "np/cnp-line-rate", SLOW_RECEIVER | {"limits.pause": "100us"}, status=3)
    assert "above limits.pause" in done.result["verdict"]


def test_a_lane_sends_no_more_than_its_ceiling(tmp_path):
    done = run(tmp_path, "np/cnp-line-rate", {"model.tester.max_pps": 5000000, "duration": "2ms"},
               status=3)
    assert len(frames(done, "tx0", SENT)) == pytest.approx(10000, rel=0.02)
    assert "stimulus_rate" in broken(done)


@pytest.mark.parametrize("lead", [0, 20])
def test_acks_wait_behind_what_is_committed(tmp_path, lead):
    done = run_sender(tmp_path, '{ message = 1024; depth = 1; }, { reverse = true; rate = "50%"; }',
                      {"model.tester.lead": f"{lead}us"})
    came, sent = frames(done, "rx0", RECEIVED), frames(done, "tx0", SENT)
    acks = sent[(sent["flow"] == 0) & (sent["opcode"] == ACK)]["time_ns"][5:15]
    waits = acks - came[came["flow"] == 0]["time_ns"][5:15]
    assert (lead - 2) * US < waits.min() and waits.max() < (lead + 2) * US


def test_the_nics_start_late_by_the_clock_offset(tmp_path):
    done = run_sender(tmp_path, "{}", {"model.tester.clock_offset": "200us",
                                       "tester.max_clock_error": "100us"})
    [host] = done.trials()[0]["hosts"]
    assert 200 * US < frames(done, "rx0", RECEIVED)["time_ns"][0] - host["start_ns"] < 205 * US
    assert done.records("model-verbs")["time_ns"][0] == host["start_ns"]
    assert host["clock_error_ns"] == 200 * US and "clocks_aligned" in broken(done)


def test_a_tap_sees_a_nics_pauses_and_data(tmp_path):
    run(tmp_path / "run", "e2e/pair",
        SLOW_RECEIVER | {"duration": "100us", "flows.depth": 16,
                         "model.tap.nics": "receiver0",
                         "model.tap.folder": tmp_path / "taps"}, status=None)
    seen = rdpcap(str(tmp_path / "taps" / "receiver0.pcap"))
    assert [frame.time for frame in seen] == sorted(frame.time for frame in seen)
    assert {frame.src for frame in seen if frame.type == 0x8808} == {"02:a7:00:00:02:08"}
    psns = [frame[BTH].psn for frame in seen if BTH in frame and len(frame) > 1000]
    assert len(psns) > 500 and psns == [(psns[0] + i) % 2 ** 24 for i in range(len(psns))]


def test_lossless_400g_is_healthy_under_incast(tmp_path):
    done = run(tmp_path, "e2e/incast", None, "lossless-400g")
    assert done.value("symptom.collapse") is False and done.value("symptom.pause") is False


def test_records_keep_their_order_past_a_drop_that_was_committed_early(tmp_path):
    sets = {"model.tester.lead": "20us", "flows.rate": "4%"}
    sent = run(tmp_path / "run", "np/loss", sets).records("model-tx0")
    assert (sent["flags"] & DROPPED).any()
    assert (sent["time_ns"][1:] + 1 >= sent["time_ns"][:-1]).all()


def test_time_waits_while_a_window_brings_more_frames_than_a_port_has_buffers(tmp_path):
    scenario = tmp_path / "deep.cfg"
    scenario.write_text('role = "rp"; duration = "2ms"; flows = ({ depth = 256; });'
                        'measures = ["qp_rates"];')
    done = run(tmp_path / "run", scenario, {"link.rate": "400Gbps"})
    assert done.value("throughput.received") > 370e9


def test_frames_that_wait_for_buffers_are_not_overtaken_on_other_ports(tmp_path):
    scenario = tmp_path / "small.cfg"
    scenario.write_text('role = "cp"; duration = "200us";'
                        'flows = ({ senders = 8; message = 64; rate = "70%"; receivers = 3; });')
    sets = {"link.rate": "800Gbps", "model.switch.pfc": "true", "tester.linger": "200us"}
    came = run(tmp_path / "run", scenario, sets).records("model-rx0")
    assert len(set(came["port"])) > 1
    assert (came["time_ns"][1:] >= came["time_ns"][:-1]).all()


def test_reads_over_a_long_fast_path_do_not_overfill_the_event_ring(tmp_path):
    file = tmp_path / "reads.cfg"
    file.write_text('role = "np"; duration = "4ms"; measures = ["throughput"]; '
                    'flows = ({ verb = "read"; message = "1MiB"; depth = 256; '
                    'window = 1000000; open_loop = false; });')
    ran = run(tmp_path / "run", file, {"link.rate": "400Gbps", "model.link_delay": "1ms"})
    assert ran.result["valid"] and ran.counter("rx_frames") > 65536

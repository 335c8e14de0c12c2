"""A few worlds of `make capture-faults`, and the checks by which that scores a capture."""
import re

import pytest

import capture_faults
import worlds
from campaign import count
from harness import anytest


@pytest.mark.parametrize("seed, faulty, counted", [
    (3, False, "healthy"),
    (8, True, "shows"),
    (1028, False, "figures"),  # a slow ramp from the floor is no series of steps
    (1058, True, "shows"),  # the receiver's pauses outlast the offset of two merged taps
])
def test_spoilt_captures_of_a_random_world(tmp_path, seed, faulty, counted):
    rows = capture_faults.score_world(seed, faulty, tmp_path / "world")
    assert [row for row in rows if row["complaints"]] == []
    assert any(row[counted] for row in rows)


@pytest.mark.parametrize("seed, faulty", [
    (3005, False),  # QPs that fill their link speed up as the others are cut
    (3015, False),  # and one slows as another joins it
    (3009, True),  # the second tap's clock is later by more than the capture lasts
])
def test_steps_and_waits_that_are_no_settings(tmp_path, seed, faulty):
    rows = capture_faults.score_world(seed, faulty, tmp_path / "world")
    assert [row for row in rows if row["complaints"]] == []


@pytest.mark.parametrize("seed, faulty", [
    (3032, True),  # marks beyond the tap draw one burst of CNPs, and a few NAKs fall into it
    (3037, True),  # a sender runs through a pause, and stops only for its losses
    (4020, True),  # in a merged file, frames of the far tap seem to leave during a pause
    (5008, True),  # a bad link, on which most packets are in flight at a pause
    (5012, True),  # resends that lose their first packets
    (5025, True),  # copies of CNPs amid endless resends
    (6006, True),  # a sender with no controller slows in steps
    (7009, True),  # CNPs come twice, and no copy is recognized
    (7080, True),  # a bad link, whose resends put most PSNs in flight at some pause
    (7059, False),  # a controller that goes by delay slows briefly, and the capture began late
    (8051, False),  # CNPs slow the resends more and more
    (8051, True),  # the only timeout crosses the only NAK
    (9082, False),  # a cut and the first step up both fall between two messages
    (5028, False),  # timeouts that cross NAKs
    (3040, False),  # queues outlast the ACK timeout, and nothing is lost
])
def test_nothing_is_blamed_or_read_on_a_likeness(tmp_path, seed, faulty):
    rows = capture_faults.score_world(seed, faulty, tmp_path / "world")
    assert not count(rows, "accused") + count(rows, "figure")
    assert not count(rows, "not clean: The path")


def test_the_goodput_of_connections_that_take_turns_is_no_sum_of_their_rates(tmp_path):
    capture_faults.score_world(4001, False, tmp_path / "world")
    said = anytest("analyze", tmp_path / "world" / "receiver0.pcap", status=1).stdout
    assert 30 < float(re.search(r"for a goodput of ([\d.]+) Gb/s", said)[1]) < 41  # as offered


def test_a_wrong_or_invented_figure_is_a_complaint():
    world = next(world for world in map(worlds.draw, range(99)) if "rp.min_rate" in world.lacks)
    true = world.truth["np.cnp_interval"]

    def wrong(key, **figure):
        result = {"undetermined": {}, "measured": {key: figure}}
        return capture_faults.wrong_figures(world, result)[1]

    assert not wrong("np.cnp_interval", value=1.05 * true, low=1.04 * true, high=1.06 * true)
    assert wrong("np.cnp_interval", value=1.2 * true, low=1.15 * true, high=1.25 * true)
    assert wrong("np.cnp_interval", high=0.8 * true)
    assert wrong("rp.min_rate", value=1e8, low=0, high=1e9)

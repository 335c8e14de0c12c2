"""libfabric and UCX under `anytest trace`, and a replay's rate, on Soft-RoCE."""
from statistics import mean

import pytest

from guest_programs import in_one_boot, traced
from harness import Run
from traced import counts, replay

ROUNDS = 5
NOISE = 0.3  # two runs of perftest differ by up to this share; see docs/reference/host.md
IN_TURNS = f"""
for n in $(seq {ROUNDS}); do
    perftest write$n ib_write_bw -n 2000 -s 65536 -t 16 -Q 1 -N
    "$anytest" replay write$n --testbed ./testbed.cfg -o replay$n || [ $? = 1 ] || exit
done
"""
LIBRARIES = """
pingpong="fi_pingpong -p verbs -e msg -I 10 -S 4096"
pair fabric 47592 "$pingpong" "$pingpong 198.18.0.2"
pair ucx 13337 ucx_perftest "ucx_perftest 127.0.0.1 -t ucp_put_bw -n 100 -w 0 -s 65536"
"""


def test_libfabric_and_ucx(tmp_path):
    """Each adds a few small messages of its own, and ucx_perftest one put that marks the end."""
    folder = in_one_boot(tmp_path, LIBRARIES)
    assert counts(traced(folder / "fabric")) == {"qps": 2, "requests": 22, "bytes": 20 * 4096 + 8,
                                                 "by_verb": {"send": 22}}
    application = traced(folder / "ucx")["application"]
    assert (application["ucx"]["puts"], application["ucx"]["bytes"]) == (101, 101 * 65536)
    assert application["layers"]["ucx_put"]["count"] == 101
    assert 0 <= application["bytes"] - 101 * 65536 < 4096


def test_a_replay_runs_at_the_originals_rate(tmp_path):
    """On one emulated CPU, the trace's writers would take half of the original's rate."""
    folder = in_one_boot(tmp_path, IN_TURNS, cpus=2)
    now, then = [], []
    for n in range(1, ROUNDS + 1):
        done = Run(folder / f"replay{n}")
        assert counts(done.result) == counts(traced(folder / f"write{n}"))
        now.append(round(done.value("replay.rate") / 1e6))
        then.append(round(done.value("replay.original_rate") / 1e6))
    print(f"replays {now} Mb/s, originals {then} Mb/s")
    assert mean(now) == pytest.approx(mean(then), rel=NOISE)
    on_the_lab = replay(tmp_path / "replay", folder / "write1", testbed="lab")
    assert counts(on_the_lab.result) == counts(traced(folder / "write1"))

"""libfabric and UCX under `anytest trace`, and a replay's rate, on Soft-RoCE."""
import pytest

from guest_programs import in_one_boot, traced
from traced import counts, replay

NOISE = 0.3  # two runs of perftest differ by up to this share; see docs/reference/host.md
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
    folder = in_one_boot(tmp_path, "perftest write ib_write_bw -n 2000 -s 65536 -t 16 -Q 1 -N")
    done = replay(tmp_path / "replay", folder / "write", testbed="lab")
    now, then = done.value("replay.rate"), done.value("replay.original_rate")
    print(f"replay {now / 1e6:.0f} Mb/s, original {then / 1e6:.0f} Mb/s")
    assert counts(done.result) == counts(traced(folder / "write"))
    assert now == pytest.approx(then, rel=NOISE)

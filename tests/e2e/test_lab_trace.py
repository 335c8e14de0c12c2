"""Small, unmodified programs under `anytest trace` on Soft-RoCE, all in one boot."""
import pytest

from guest_programs import in_one_boot, traced
from traced import counts, replay

SCRIPT = """
perftest write ib_write_bw -q 4 -n 10 -s 65536 -N
perftest latency ib_send_lat -n 10 -s 64
pair rping cm "rping -s -a 198.18.0.2 -C 5 -S 200" "rping -c -a 198.18.0.2 -C 5 -S 200"
"$anytest" trace -o loaded -- $application extended=1 threads=2 count=40 batch=4
"""
# In each round of rping the client sends two addresses of 16 bytes, and the server READs, WRITEs
# and answers twice.
ASKED = {
    "write": {"qps": 4, "requests": 40, "bytes": 40 * 65536, "by_verb": {"write": 40}},
    "latency": {"qps": 2, "requests": 20, "bytes": 20 * 64, "by_verb": {"send": 20}},
    "rping": {"qps": 2, "requests": 30, "bytes": 20 * 16 + 10 * 200,
              "by_verb": {"write": 5, "send": 20, "read": 5}},
    "loaded": {"qps": 2, "requests": 80, "bytes": 80 * 4096, "by_verb": {"write": 80}},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return in_one_boot(tmp_path_factory.mktemp("programs"), SCRIPT)


@pytest.mark.parametrize("name", ASKED)
def test_the_trace_and_its_replay_hold_what_was_asked(folder, tmp_path, name):
    result = traced(folder / name)
    assert counts(result) == ASKED[name]
    assert result["application"]["completed"] == ASKED[name]["requests"]
    assert counts(replay(tmp_path, folder / name).result) == ASKED[name]

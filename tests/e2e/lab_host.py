"""The host suite on Soft-RoCE."""
from harness import run_into


def test_the_host_suite_reaches_a_verdict(tmp_path):
    done = run_into(tmp_path, "suite", "host", "--testbed", "lab")
    assert done.done.returncode in (0, 1), done.done.stdout
    assert "open" not in [test["outcome"] for test in done.result["tests"]]

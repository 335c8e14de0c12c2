"""The host suite on Soft-RoCE."""
from harness import Run, anytest


def test_the_host_suite_reaches_a_verdict(tmp_path):
    done = Run(tmp_path, anytest("suite", "host", "--testbed", "lab", "-o", tmp_path))
    assert done.done.returncode in (0, 1), done.done.stdout
    assert "open" not in [test["outcome"] for test in done.result["tests"]]

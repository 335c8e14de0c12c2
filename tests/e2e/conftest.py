import json
import signal

import pytest

from going import starter
from harness import ROOT, anytest
from traffic import capture

# Under nohup the programs would inherit an ignored SIGHUP. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session")
def captures():
    """Real RoCE captures, which are kept beside the checkout because of their licences."""
    folder = ROOT.parent / "shared" / "captures"
    if not folder.is_dir():
        pytest.skip(f"no real captures in {folder}")
    return folder


@pytest.fixture
def start(tmp_path):
    with starter(tmp_path) as start_one:
        yield start_one


@pytest.fixture
def analyze(tmp_path):
    """The result of `anytest analyze` on frames."""
    def result_of(frames, *flags, **options):
        (tmp_path / "c.pcap").write_bytes(capture(frames, **options))
        done = anytest("analyze", "c.pcap", "--json", *flags, cwd=tmp_path)
        result = json.loads(done.stdout)
        assert done.returncode == result["status"], done.stderr
        return result
    return result_of


@pytest.fixture(scope="session")
def write_job(tmp_path_factory):
    """Writes made processes (see traced.py) into a folder, over the blank part of a real trace."""
    blank = tmp_path_factory.mktemp("blank")
    anytest("trace", "-o", blank, "--", "true", status=0)

    def write(folder, processes, **facts):
        for process in processes:
            process.write(folder, next(blank.glob("*/trace.h5")), **facts)
        return folder
    return write

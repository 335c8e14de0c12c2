import signal

import pytest

from harness import ROOT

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

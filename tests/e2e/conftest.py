import pytest

from harness import ROOT


@pytest.fixture(scope="session")
def captures():
    """Real RoCE captures, which are kept beside the checkout because of their licences."""
    folder = ROOT.parent / "shared" / "captures"
    if not folder.is_dir():
        pytest.skip(f"no real captures in {folder}")
    return folder

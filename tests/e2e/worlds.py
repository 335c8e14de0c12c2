"""The model with fewer NICs, or with nothing declared, as a testbed's text."""
import re

from harness import ROOT


def model_text(senders=3, declared=True):
    text = (ROOT / "conf" / "testbeds" / "model.cfg").read_text()
    text = re.sub(r' +\{ name = "sender[%d-9]".*?\},\n' % senders, "", text, flags=re.S)
    return text if declared else re.sub(r"declared = \{.*?\n\};\n", "", text, flags=re.S)


def write_testbed(path, senders=3, declared=True):
    path.write_text(model_text(senders, declared))
    return path

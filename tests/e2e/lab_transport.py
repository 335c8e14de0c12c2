"""Soft-RoCE against the go-back-N checks. A boot takes seconds, so each end has one scenario."""
import re

import pytest

from go_back_n import EXPECTED, assert_held
from harness import ROOT, run


def joined(folder, role):
    """Runs the role's shipped scenarios as one, each a second after the one before."""
    scenarios = [name for name in EXPECTED if name.startswith(role)]
    lists = {"flows": [], "rules": []}
    measures = set()
    for turn, name in enumerate(scenarios):
        text = (ROOT / "conf" / f"{name}.cfg").read_text()
        measures |= set(re.findall(r'"\w+"', re.search(r"^measures = .*", text, re.M)[0]))
        for key, body in re.findall(r"^(flows|rules) = \((.*?)\);", text, re.M | re.S):
            extra = f' start = "{turn}s";' if key == "flows" else ""
            lists[key] += [f"{{{entry}{extra} }}" for entry in re.findall(r"{(.*?)}", body, re.S)]
    scenario = folder / "joined.cfg"
    scenario.write_text(
        f'role = "{role}"; duration = "{len(scenarios) + 1}s"; '
        f'measures = [{", ".join(sorted(measures))}];\n'
        + "".join(f"{key} = ({', '.join(entries)});\n" for key, entries in lists.items())
        .replace('delay = "1ms"', 'delay = "700ms"'))
    done = run(folder / "run", scenario, testbed="lab")
    for name in scenarios:
        assert_held(done.result, name)
    return done


def test_soft_roce_is_a_sound_responder(tmp_path):
    losses = joined(tmp_path, "np").result["observed"]["naked_losses"]
    assert losses["first"] and losses["middle"] and losses["last"]


def test_soft_roce_is_a_sound_requester_and_keeps_its_timeout(tmp_path):
    done = joined(tmp_path, "rp")
    assert done.value("rp.ack_timeout") == pytest.approx(4096 << 14, rel=0.10)
    assert done.value("rp.retry_count") == 3

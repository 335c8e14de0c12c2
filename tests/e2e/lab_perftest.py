"""The distribution's perftest on Soft-RoCE, against the emulator. It times the CPU's clock before
it reports, and gives up if that went unevenly; so these need an idle machine."""
import re

import pytest

from harness import run

# The long ACK timeout keeps a stall of the guest from passing for a NAK that was ignored.
LOSSY = """
role = "{role}"; duration = "3s";
flows = ({{ verb = "write"; qps = 2; {common} }}, {{ verb = "send"; {common} }},
         {{ verb = "read"; {common} }});
rules = ({{ action = "drop"; round = 1; every = 9; }});
measures = ["{measure}"];
"""
COMMON = 'message = "4KiB"; messages = 20; rate = "10%"; depth = 2; window = 8; ack_timeout = 17;'
BY_THE_CLOCK = """
role = "rp"; duration = "3s"; mtu = 4096;
flows = ({ message = "8KiB"; rate = "20%"; ack_timeout = 17; });
measures = ["reach"];
"""


def row(done, index):
    """Bytes, messages and mean MiB/s in the table that a perftest printed."""
    text = (done.folder / "logs" / f"guest-perftest-0-{index}.log").read_text()
    match = re.search(r"#bytes +#iterations.*\n +(\d+) +(\d+) +\S+ +(\S+)", text)
    assert match, text
    return int(match[1]), int(match[2]), float(match[3])


def on_the_lab(folder, scenario, sets=None):
    (folder / "scenario.cfg").write_text(scenario)
    done = run(folder / "run", folder / "scenario.cfg", sets, testbed="lab-perftest")
    assert all(account["finished"] for account in done.result["observed"]["perftest"])
    return done


@pytest.mark.parametrize("role, measure, checks", [
    ("rp", "requester", ["rp.heeds_nak", "rp.resumes_at_nak", "rp.resends_all"]),
    ("np", "responder", ["np.naks_gap", "np.nak_names_gap", "np.acks_in_order"]),
])
def test_perftest_prints_its_table_and_we_see_it_go_back(tmp_path, role, measure, checks):
    done = on_the_lab(tmp_path, LOSSY.format(role=role, measure=measure, common=COMMON))
    assert [row(done, index)[:2] for index in range(3)] == [(4096, 40), (4096, 20), (4096, 20)]
    assert all(done.value(check) is True for check in checks)
    assert done.result["packets"]["nak"] and done.result["packets"]["retransmitted"]
    assert done.result["packets"]["icrc_bad"] == 0


def test_a_client_that_goes_by_the_clock_reports_what_the_wire_carried(tmp_path):
    done = on_the_lab(tmp_path, BY_THE_CLOCK, {"link.ip": 6, "link.vlan": 100})
    size, messages, _ = row(done, 0)
    arrived = done.records("tester-rx0")
    begun = len(set(arrived[arrived["opcode"] == 0x06]["psn"]))
    assert size == 8192 and done.value("gate.rp.both_ways") is True
    assert 0 <= begun - messages <= 16 < messages  # it leaves at most its depth uncounted
    assert done.result["observed"]["perftest"][0]["messages"] == messages

"""Two runs side by side."""
import json

import pytest

from harness import anytest, run, set_flags
from test_report import Page
from worlds import model_text

QUICK = {"duration": "300us", "model.noise": "200ns"}


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    return run(tmp_path_factory.mktemp("compare") / "before", "np/cnp-line-rate", QUICK)


def compare(a, b, status):
    return json.loads(anytest("compare", a, b, "--json", status=status).stdout)


def changes(result):
    return {row["name"]: (row["a"], row["b"]) for row in result["comparison"]["changes"]}


def test_a_changed_device_is_a_finding_and_the_model_stays_hidden(before, tmp_path):
    after = run(tmp_path / "after", "np/cnp-line-rate",
                {**QUICK, "model.np.cnp_interval": "4.8us", "declared.rp.first_cut": 0.6})
    out = tmp_path / "out"
    text = anytest("compare", before.folder, after.folder, "-o", out, status=1).stdout
    assert text.startswith("Simulated: the receiver NIC") and "changed np.cnp_interval" in text
    result = json.loads((out / "result.json").read_text())
    assert [result["findings"][0][name] for name in ("role", "key")] == ["np", "np.cnp_interval"]
    assert not any(finding["key"].startswith("throughput") for finding in result["findings"])
    assert changes(result) == {"testbed.declared.rp.first_cut": ("0.5", "0.6")}
    assert {"format", "testbed", "valid", "invariants", "packets", "measured"} <= result.keys()
    assert "4800ns" not in (out / "report.html").read_text()
    assert "new folder" in anytest("compare", before.folder, after.folder, "-o", out,
                                   status=2).stderr


def test_a_difference_under_the_floor_does_not_count(tmp_path):
    a, b = (run(tmp_path / rate, "np/cnp-line-rate", {**QUICK, "flows.rate": rate})
            for rate in ("100Gbps", "99Gbps"))
    assert a.value("throughput.requested") > b.result["measured"]["throughput.requested"]["high"]
    assert changes(compare(a.folder, b.folder, 0)) == {
        "scenario.flows.0.rate": ("100Gbps", "99Gbps")}


def test_fingerprints_differ_by_device_and_not_by_seed(tmp_path):
    for name, sets in (("a", {}), ("b", {"seed": 2}), ("c", {"model.np.limiter_scope": "port"})):
        anytest("fingerprint", "--role", "np", *set_flags({"model.noise": "200ns", **sets}),
                "-o", tmp_path / name)
    assert changes(compare(tmp_path / "a", tmp_path / "b", 0)) == {"scenario.seed": ("1", "2")}
    findings = compare(tmp_path / "a", tmp_path / "c", 1)["findings"]
    assert [finding["key"] for finding in findings] == ["np.limiter_scope"]


def test_nothing_to_compare_is_no_verdict(before, tmp_path):
    other = run(tmp_path / "other", "gate/reach")
    assert "no figure in common" in compare(before.folder, other.folder, 3)["verdict"]
    silent = run(tmp_path / "silent", "np/cnp-line-rate", {**QUICK, "model.silent": "true"},
                 status=3)
    assert not compare(before.folder, silent.folder, 3)["valid"]


def test_sweeps_of_two_scenarios_have_no_point_in_common(tmp_path):
    for name, scenario, sets in ("a", "np/cnp-line-rate", QUICK), ("b", "np/one-mark", {}):
        anytest("sweep", scenario, "--vary", "seed=1,2", *set_flags(sets), "-o", tmp_path / name,
                status=0)
    assert "different traffic" in compare(tmp_path / "a", tmp_path / "b", 0)["warnings"][0]


def test_bad_input(before, tmp_path):
    null = run(tmp_path / "null", "np/cnp-line-rate", {"duration": "1ms"}, "null", status=None)
    for words, error in (([before.folder, null.folder], "of kind null"),
                         ([before.folder], "two run folders"),
                         ([before.folder, tmp_path], "holds no trace.h5"),
                         ([before.folder, before.folder, "--jsn"], "unknown option")):
        assert error in anytest("compare", *words, status=2).stderr
    assert "Usage: anytest compare" in anytest("help", "compare", status=0).stdout


def test_the_pages_of_a_suite_a_sweep_and_a_comparison_draw_text_as_text(before, tmp_path):
    markup = "<img src=x>"
    suite = tmp_path / "suite.cfg"
    suite.write_text('tests = ({ scenario = "gate/reach"; name = "%s"; });' % markup)
    other = run(tmp_path / "other", "np/cnp-line-rate", {**QUICK, "flows.name": markup})
    for words in (["suite", suite, "--testbed", "model"],
                  ["sweep", "gate/reach", "--vary", f"flows.name={markup},b"],
                  ["compare", before.folder, other.folder]):
        anytest(*words, "-o", tmp_path / words[0], status=0)
        page = Page(tmp_path / words[0] / "report.html", tmp_path / "profile")
        assert not page.console and markup in page.text
        assert "img" not in [tag for tag, _ in page.elements]


def test_two_diagnoses_are_compared_nic_by_nic(tmp_path):
    fault = {"model.fault.key": "np.nak_latency", "model.fault.value": "20us",
             "model.fault.device": "receiver0"}
    second = '{ name = "second"; device = "model"; roles = ["receiver"]; address = "198.18.0.3"; },'
    text = model_text(1, declared=False).replace('{ name = "receiver0"',
                                                 second + '{ name = "receiver0"')
    for name, sets in (("a", {}), ("b", fault)):
        anytest("diagnose", "--testbed", "-", "--role", "np", "--symptom", "latency",
                *set_flags(sets), "-o", tmp_path / name, input=text, status=3)
    done = anytest("compare", tmp_path / "a", tmp_path / "b", status=1)
    assert "(model receiver0) changed np.nak_latency from 2 us to 20 us" in done.stdout

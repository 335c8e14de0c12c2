"""Expectations, and suites of them."""
import json
from xml.etree import ElementTree

import pytest

from harness import ROOT, anytest, run, run_into, set_flags
from worlds import write_testbed

SCENARIO = """role = "np"; duration = "300us"; measures = [ "cnp" ];
flows = ( { ecn = "ce"; } );
expect = ( %s );
"""
INTERVAL = '{ key = "np.cnp_interval"; }'
QUICK = '{ scenario = "np/cnp-line-rate"; set = [ "duration=300us" ]; %s }'
HOSTILE = "<b>&\"'=]]> é"


def write(path, text):
    path.write_text(text)
    return path


def suite_file(tmp_path, *tests, name="mine"):
    return write(tmp_path / f"{name}.cfg", "tests = (\n%s\n);\n" % ",\n".join(tests))


def suite(folder, name, *flags, sets=None, status=0):
    return run_into(folder, "suite", name, "--testbed", "model", *set_flags(sets), *flags,
                    status=status)


def outcomes(rows):
    return [row["outcome"] for row in rows]


def test_met_expectations_of_every_form(tmp_path):
    scenario = write(tmp_path / "s.cfg", SCENARIO % (INTERVAL + """,
        { key = "np.cnp_interval"; at_least = "3us"; at_most = 5000; },
        { key = "np.cnp_interval"; equals = "4.2us"; tolerance = "10%"; },
        { key = "np.cnp_count"; at_least = 70; },
        { key = "np.sends_cnp"; equals = true; }, { key = "packets.nak"; equals = 0; },
        { key = "rp.first_cut"; }"""))
    done = run(tmp_path / "run", scenario, {"declared": '{ np.cnp_interval = "4us"; }'})
    assert outcomes(done.result["expectations"]) == ["met"] * 6 + ["not judged"]


def test_a_missed_expectation_shows_expected_observed_and_tolerance(tmp_path):
    scenario = write(tmp_path / "s.cfg", SCENARIO % INTERVAL)
    done = run(tmp_path / "run", scenario, {"model.np.cnp_interval": "8us"}, status=1)
    finding, = done.result["findings"]
    assert (finding["role"], finding["key"]) == ("np", "np.cnp_interval")
    assert "expected 4 us, as declared; observed 8" in done.done.stdout
    assert "tolerance 25% (3 us to 5 us)" in done.done.stdout


def test_open_expectations_leave_no_verdict_and_say_why(tmp_path):
    scenario = write(tmp_path / "s.cfg", SCENARIO % """
        { key = "np.cnp_interval"; at_least = "4us"; }, { key = "cp.kmin"; },
        { key = "throughput.snet"; at_least = 1; }, { key = "np.cnp_gap"; at_most = "1Gbps"; }""")
    rows = run(tmp_path / "run", scenario, status=3).result["expectations"]
    assert outcomes(rows) == ["open"] * 4
    for row, words in zip(rows, ("straddles", "measures", "mean throughput.sent?", "in ns")):
        assert words in row["reason"]


@pytest.mark.parametrize("expectation, words", [
    ('key = "np.cnp_intervl"; at_most = "5us"', "did you mean np.cnp_interval?"),
    ('key = "np.cnp_interval"; at_most = "5Gbps"', "write it in ns"),
    ('key = "np.cnp_interval"; atmost = "5us"', "did you mean at_most?"),
    ('key = "np.cnp_interval"; at_least = "5us"; at_most = "3us"', "swap them"),
    ('key = "np.cnp_interval"; at_least = "5us"; equals = "3us"', "keep one kind"),
    ('key = "np.limiter_scope"; equals = "nic"', "source_ip"),
    ('key = "np.limiter_scope"; at_least = 1', "no figure"),
    ('key = "throughput.sent"', "add at_least"),
    ('key = "throughput.sent"; at_least = "fast"', "must be a number"),
    ('at_least = 1', "has no key"),
])
def test_a_bad_expectation_is_refused_with_its_line(tmp_path, expectation, words):
    scenario = write(tmp_path / "s.cfg", SCENARIO % f"{{ {expectation}; }}")
    error = anytest("run", scenario, "--dry-run", status=2).stderr
    assert "s.cfg:3:" in error and words in error


@pytest.mark.parametrize("name", sorted(p.stem for p in (ROOT / "conf/suites").glob("*.cfg")))
def test_shipped_suites_are_listed_and_fit_the_model(name):
    assert f"\n  {name} " in anytest("list", status=0).stdout.split("Suites")[1]
    plan = anytest("suite", name, "--testbed", "model", "--dry-run", status=0).stdout
    assert plan.startswith("Dry run of reach") and "skipped" not in plan


def test_the_np_suite_fails_only_where_the_device_was_changed(tmp_path):
    done = suite(tmp_path / "run", "np", status=1,
                 sets={"model.noise": "200ns", "model.np.cnp_on_nak": "true"})
    assert {test["name"]: (test["outcome"], len(test["trials"])) for test in done.result["tests"]
            if test["outcome"] != "passed"} == {"np/cnp-on-loss": ("failed", 2)}
    assert done.finding_keys == ["np.cnp_on_nak"]
    assert all(test["name"] in done.done.stdout for test in done.result["tests"])


def test_junit_has_every_outcome_and_keeps_text_as_text(tmp_path):
    write(tmp_path / "beside.cfg", SCENARIO % INTERVAL)
    name = suite_file(
        tmp_path, '{ scenario = "beside"; name = %s; }' % json.dumps(HOSTILE, ensure_ascii=False),
        '{ scenario = "beside"; expect = ( { key = "np.cnp_interval"; at_most = "1us"; } ); }',
        '{ scenario = "beside"; expect = ( { key = "cp.kmin"; } ); }',
        '{ scenario = "beside"; set = [ "role=rp", "flows.senders=200" ]; }')
    done = suite(tmp_path / "run", name, status=1)
    assert outcomes(done.result["tests"]) == ["passed", "failed", "open", "skipped"]
    assert [len(test.get("expectations", [])) for test in done.result["tests"]] == [1, 1, 2, 0]
    junit = ElementTree.parse(done.folder / "junit.xml").find("testsuite")
    assert [junit.get(n) for n in ("tests", "failures", "errors", "skipped")] == list("4111")
    cases = junit.findall("testcase")
    assert [case.get("name") for case in cases] == [HOSTILE, "beside", "beside (2)", "beside (3)"]
    assert [child.tag for case in cases for child in case] == ["failure", "error", "skipped"]
    assert "expected at most 1 us" in cases[1][0].get("message")


def test_a_single_miss_is_taken_for_noise(tmp_path):
    """Each trial draws its own losses, so some tests miss once and then pass."""
    write(tmp_path / "coin.cfg", """role = "np"; duration = "100us";
        flows = ( { message = 64; messages = 1; } );
        rules = ( { action = "mark"; probability = 0.3; } );
        expect = ( { key = "packets.ce"; equals = 0; } );""")
    name = suite_file(tmp_path, *['{ scenario = "coin"; }'] * 12)
    result = suite(tmp_path / "run", name, status=None).result
    seen = set()
    for test in result["tests"]:
        marks = tuple(result["trials"][trial]["packets"]["ce"] for trial in test["trials"])
        assert test["outcome"] == {(0,): "passed", (1, 0, 0): "passed", (1, 1): "failed",
                                   (1, 0, 1): "failed"}[marks]
        seen.add(marks)
    assert (1, 0, 0) in seen


def test_baseline(tmp_path):
    one = QUICK % f"expect = ( {INTERVAL} );"
    name = suite_file(tmp_path, one)
    noisy = {"model.noise": "200ns"}
    baseline = ("--baseline", suite(tmp_path / "before", name, sets=noisy).folder)
    suite(tmp_path / "same", name, *baseline, sets={**noisy, "seed": 2})

    within_tolerance = {**noisy, "model.np.cnp_interval": "4.7us"}
    moved = suite(tmp_path / "moved", name, *baseline, sets=within_tolerance, status=1)
    assert moved.result["findings"][0]["key"] == "np.cnp_interval"
    assert "in the baseline" in moved.done.stdout and "(np):  " not in moved.done.stdout

    longer = suite_file(tmp_path, one, QUICK % 'name = "new";', name="longer")
    assert "missing" in suite(tmp_path / "new", longer, *baseline, status=3).result["verdict"]
    assert "missing" in suite(tmp_path / "fewer", name, "--baseline", tmp_path / "new",
                              status=3).result["verdict"]
    skipping = suite_file(tmp_path, one, '{ scenario = "gate/reach"; set = [ "role=rp", '
                          '"flows.senders=200" ]; }', name="skipping")
    assert "skipped" in suite(tmp_path / "skip", skipping, *baseline, status=3).result["verdict"]
    assert "another kind" in anytest("suite", name, "--testbed", "null", *baseline,
                                     "--dry-run", status=2).stderr


def test_a_silent_device_passes_nothing(tmp_path):
    done = suite(tmp_path / "run", suite_file(tmp_path, QUICK % ""), status=3,
                 sets={"model.silent": "true"})
    assert outcomes(done.result["tests"]) == ["open"]


@pytest.mark.parametrize("test, words", [
    ('{ scenario = "np/cnp-line-rat"; }', "did you mean np/cnp-line-rate?"),
    ('{ scenaro = "np/one-mark"; }', "did you mean scenario?"),
    ('{ scenario = "np/one-mark"; set = [ "mtu=1500" ]; }', "256, 512"),
    ('{ scenario = "np/one-mark"; set = [ "limits.rate=unlimited" ]; }', "cannot set limits"),
    (QUICK % 'expect = ( { key = "rp.first_cut"; at_most = "2us"; } );', "rp.first_cut"),
    (QUICK % 'name = "a";' + ", " + QUICK % 'name = "a";', "two tests are named a"),
])
def test_a_bad_suite_is_refused_with_its_line(tmp_path, test, words):
    error = suite(tmp_path / "run", suite_file(tmp_path, test), status=2).done.stderr
    assert "mine.cfg:2:" in error and words in error
    assert not (tmp_path / "run").exists()


def test_bad_usage(tmp_path):
    assert "needs --testbed" in anytest("suite", "np", cwd=tmp_path, status=2).stderr
    for words, error in ((["latncy"], "did you mean latency?"), ([], "needs a name"),
                         (["np", "--baseline", tmp_path], "no result.json")):
        assert error in anytest("suite", *words, "--testbed", "model", cwd=tmp_path,
                                status=2).stderr
    assert not list(tmp_path.iterdir())


def test_a_nic_that_only_the_baseline_has_is_missed(tmp_path):
    name = suite_file(tmp_path, '{ scenario = "rp/nak-reaction"; }')
    before = suite(tmp_path / "before", name, "--testbed", write_testbed(tmp_path / "2.cfg", 2))
    fewer = suite(tmp_path / "fewer", name, "--testbed", write_testbed(tmp_path / "1.cfg", 1),
                  "--baseline", before.folder, status=3)
    assert "on model sender1 is missing" in fewer.result["verdict"]


def test_a_declared_key_that_does_not_apply_leaves_no_test_open(tmp_path):
    name = suite_file(tmp_path,
                      '{ scenario = "cp/buffer-depth"; expect = ( { key = "cp.buffer"; } ); }')
    done = suite(tmp_path / "run", name, sets={"model.switch.pfc": "true"})
    assert done.result["coverage"][0]["does_not_apply"] == ["cp.buffer"]


@pytest.mark.parametrize("declared", ["unlimited", "100Gbps", "200Gbps"])
@pytest.mark.parametrize("rate, status", [("95Gbps", 0), ("40Gbps", 1)])
def test_an_ample_drain_rate_is_held_against_the_link(tmp_path, declared, rate, status):
    name = suite_file(tmp_path,
                      '{ scenario = "np/drain-rate"; expect = ( { key = "np.drain_rate"; } ); }')
    suite(tmp_path / "run", name, status=status,
          sets={"model.np.drain_rate": rate, "model.switch.pfc": "true",
                "declared.np.drain_rate": declared})


@pytest.mark.parametrize("rate, status", [("100Gbps", 0), ("15Gbps", 1)])
def test_a_switch_is_not_blamed_for_a_link_below_its_declared_rate(tmp_path, rate, status):
    name = suite_file(tmp_path, '{ scenario = "cp/scheduler"; expect = ( { key = "cp.rate"; } ); }')
    suite(tmp_path / "run", name, status=status,
          sets={"link.rate": "25Gbps", "model.cp.rate": rate})


def test_the_switchs_suite_stays_below_xoff_at_400_gbps(tmp_path):
    ran = run_into(tmp_path, "suite", "cp", "--testbed", "lossless-400g", status=0)
    assert ran.value("cp.kmax") == pytest.approx(3.2e6, rel=0.05)


def test_the_receivers_suite_fits_a_tester_at_400_gbps(tmp_path):
    anytest("suite", "np", "--testbed", "lossless-400g", "--device", "receiver0", "-o", tmp_path,
            status=0)

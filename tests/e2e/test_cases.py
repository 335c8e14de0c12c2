"""Each case shows its symptom end to end, and loses it once its one key is mended."""
import pytest

from harness import Run, anytest, run

SHOWN = [
    ("cnp-capacity", "e2e/incast", "symptom.collapse", "np.cnp_capacity", "unlimited"),
    ("shared-qp-numbers", "e2e/three-senders", "symptom.unfairness", "np.limiter_scope", "qp"),
    ("slow-recovery", "e2e/single-qps", "symptom.unfairness", "rp.increase_period", "300us"),
    ("firmware-b", "e2e/incast", "symptom.collapse", "rp.first_cut", 0.5),
    ("ets-latency", "e2e/class-latency", "symptom.latency", "rp.ets_latency", 0),
    ("voq-switch", "e2e/three-senders", "symptom.unfairness", "cp.scheduler", "fifo"),
    ("slow-receiver", "e2e/full-rate", "symptom.slow", "np.drain_rate", "unlimited"),
    ("pause-before-marking", "e2e/incast", "symptom.pause", "cp.xoff", "2MB"),
    ("short-headroom", "e2e/incast", "symptom.collapse", "cp.headroom", "enough"),
]


@pytest.mark.parametrize("case, scenario, symptom, key, mended", SHOWN)
def test_the_symptom_goes_with_its_key(tmp_path, case, scenario, symptom, key, mended):
    testbed = f"cases/{case}"
    assert run(tmp_path / "ill", scenario, None, testbed, status=None).value(symptom) is True
    well = run(tmp_path / "well", scenario, {f"model.{key}": mended}, testbed)
    assert well.value(symptom) is False


def test_the_voq_switch_splits_25_25_50(tmp_path):
    done = run(tmp_path / "run", "e2e/three-senders", None, "cases/voq-switch")
    [rows] = [table["rows"] for table in done.result["tables"] if "each sender" in table["title"]]
    assert [row[1] / done.value("e2e.goodput") for row in rows] == pytest.approx(
        [0.25, 0.25, 0.5], abs=0.02)


def test_the_ets_scheduler_adds_about_30_us(tmp_path):
    done = run(tmp_path / "run", "e2e/class-latency", None, "cases/ets-latency")
    assert 25_000 < done.value("victim.p50_after") - done.value("victim.p50_before") < 35_000


@pytest.mark.parametrize("case, symptom, key", [
    ("cnp-capacity", "collapse", "np.cnp_capacity"),
    ("shared-qp-numbers", "unfairness", "np.limiter_scope"),
    ("voq-switch", "unfairness", "cp.scheduler"),
])
def test_diagnose_names_the_cause(tmp_path, case, symptom, key):
    anytest("diagnose", "--testbed", f"cases/{case}", "--symptom", symptom, "--role", key[:2],
            "-o", tmp_path / "run", status=1)
    [finding] = Run(tmp_path / "run").result["findings"]
    assert (finding["key"], finding["explains"]) == (key, [symptom])


def test_the_unfairness_track_finds_a_slow_recovery(tmp_path):
    anytest("diagnose", "--testbed", "cases/slow-recovery", "--symptom", "unfairness", "--role",
            "rp", "--device", "sender0", "-o", tmp_path / "run", status=1)
    assert [f["key"] for f in Run(tmp_path / "run").result["findings"]] == ["rp.increase_period"]

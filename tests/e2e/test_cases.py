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


MENDED = {case: {f"model.{key}": value} for case, _, _, key, value in SHOWN}


@pytest.mark.parametrize("case, symptom, key, title, seen", [
    ("cnp-capacity", "collapse", "np.cnp_capacity", "CNP rate as QPs grow", "drew CNPs at"),
    ("shared-qp-numbers", "unfairness", "np.limiter_scope", "CNPs for each probe",
     "in 0 of 8 pairs on senders with equal QP numbers"),
    ("voq-switch", "unfairness", "cp.scheduler", "Delay by sender", "at the same time those of"),
    ("slow-receiver", "slow", "np.drain_rate", "Pace of the receiver's ACKs", "paused its switch"),
    ("ets-latency", "latency", "rp.ets_latency", "Completion times", "under load"),
    ("pause-before-marking", "pause", "cp.xoff", "Queue depth", "A healthy switch marks first"),
    ("short-headroom", "collapse", "cp.headroom", "Packets of the paused sender", "but lost"),
    ("slow-recovery", "unfairness", "rp.increase_period", "Steps out of a deep cut",
     "a NIC waits 300 us between recovery steps"),
])
def test_diagnose_names_the_cause_and_shows_it(tmp_path, case, symptom, key, title, seen):
    one_sender = ["--device", "sender0"] if key.startswith("rp.") else []
    anytest("diagnose", "--testbed", f"cases/{case}", "--symptom", symptom, "--role", key[:2],
            *one_sender, "-o", tmp_path / "run", status=1)
    done = Run(tmp_path / "run")
    [finding] = done.result["findings"]
    assert finding["key"] == key and seen in finding["evidence"]
    # Only several senders together show the unfairness of a slow recovery.
    assert finding["explains"] == [symptom] or case == "slow-recovery"
    assert done.chart_of(key)["title"] == title
    run(tmp_path / "well", done.folder / finding["scenario"], MENDED[case], f"cases/{case}")

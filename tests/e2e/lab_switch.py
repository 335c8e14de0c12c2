"""A switch that we did not write, fingerprinted and diagnosed: Linux's tbf, ETS and RED."""
import pytest

from harness import TIMEOUT, Run, anytest, run, run_into, set_flags

RATE, RED_MIN, RED_MAX, PROBABILITY = 4_000_000, 50_000, 200_000, 0.2
# On a faster link, a tester that the host has kept waiting catches up sooner.
LINK = {"link.rate": "60Mbps", "limits.rate": "10Mbps"}


def test_the_guest_switch(tmp_path):
    sets = {"lab.rate": RATE, "lab.red_min": RED_MIN, "lab.red_max": RED_MAX,
            "lab.red_probability": PROBABILITY, "lab.quanta": "[3000, 1000]"}
    ran = run_into(tmp_path, "fingerprint", "--role", "cp", "--testbed", "lab", sets=LINK | sets,
                   status=0)
    assert ran.value("cp.rate") == pytest.approx(RATE, rel=0.05)
    assert ran.value("cp.kmin") == pytest.approx(RED_MIN, rel=0.2)
    assert ran.value("cp.kmax") == pytest.approx(RED_MAX, rel=0.2)
    assert ran.value("cp.pmax") == pytest.approx(2 * PROBABILITY / (1 + PROBABILITY), rel=0.2)
    assert ran.value("cp.mark_point") == "enqueue"
    assert ran.value("cp.scheduler") == "fifo"
    # The guest's second class holds every other DSCP, so also the probes in the CNPs' class.
    second = ran.value("share.dscp_10") + ran.value("share.dscp_48")
    assert ran.value("share.dscp_26") / second == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("kmin, kmax, blamed", [
    ("100KB", "300KB", ["cp.kmax", "cp.kmin"]),
    ("30KB", "150KB", []),
])
def test_red_thresholds_are_blamed_only_where_they_differ(tmp_path, kmin, kmax, blamed):
    sets = {"lab.red_min": "30KB", "lab.red_max": "150KB", "declared.cp.rate": "5Mbps",
            "declared.cp.kmin": kmin, "declared.cp.kmax": kmax}
    anytest("diagnose", "--role", "cp", "--testbed", "lab", *set_flags(sets), "-o", tmp_path,
            status=1 if blamed else 3, timeout=10 * TIMEOUT)
    result = Run(tmp_path).result
    assert sorted(finding["key"] for finding in result["findings"]) == blamed
    [switch] = [row for row in result["coverage"] if row["role"] == "cp"]
    assert blamed or {"cp.kmin", "cp.kmax"} <= set(switch["in_order"])


# A standing queue halfway up the marking curve, which is none of a fingerprint's loads.
STANDING_QUEUE = """role = "cp"; duration = "8s"; seed = 77;
flows = ( { senders = 2; qps = 2; rate = %d; jitter = 0.5; } );
phases = ( { at = "%dms"; rate = %d; } );
measures = [ "one_way", "by_qp" ];"""


def delay_and_marking(done):
    counts = done.result["packets"]
    return done.result["observed"]["by_qp"]["delay"]["median_ns"], counts["ce"] / counts["roce"]


def test_a_twin_predicts_another_load_and_other_thresholds(tmp_path):
    lab = LINK | {"lab.rate": RATE, "lab.red_min": RED_MIN, "lab.red_max": RED_MAX}
    anytest("fingerprint", "--role", "cp", "--testbed", "lab", *set_flags(lab),
            "-o", tmp_path / "measured", status=0, timeout=10 * TIMEOUT)
    load = tmp_path / "load.cfg"
    load.write_text(STANDING_QUEUE % (1.5 * RATE, 600, RATE))
    marking = {}
    for name, kmin, kmax in (("load", None, None), ("earlier", "20KB", "170KB"),
                             ("flatter", "20KB", "380KB")):
        real = {"lab.red_min": kmin, "lab.red_max": kmax} if kmin else {}
        twin = {"cp.kmin": kmin, "cp.kmax": kmax} if kmin else {}
        seen = run(tmp_path / name, load, lab | real, "lab", status=None)
        predicted = Run(tmp_path / f"{name}-twin")
        anytest("whatif", tmp_path / "measured", load, *set_flags(twin), "-o", predicted.folder)
        print(name, delay_and_marking(seen), "predicted", delay_and_marking(predicted))
        assert delay_and_marking(predicted) == pytest.approx(delay_and_marking(seen), rel=0.25)
        marking[name] = delay_and_marking(seen)[1]
    assert marking["load"] != pytest.approx(marking["flatter"], rel=0.25), "the change must matter"

"""The twin of a diagnosis: the cause that it proves with nothing declared, and `anytest whatif`."""
import json
import shutil

import pytest

from harness import ROOT, Run, anytest, run, run_into, set_flags
from test_report import Page
from worlds import write_testbed

# A buffer that three senders overflow for good when their cuts are too mild.
MILD_CUTS = {"model.rp.first_cut": 0.97}


def diagnose(folder, sets, symptom, status):
    testbed = write_testbed(folder / "fabric.cfg", declared=False)
    return run_into(folder / "run", "diagnose", "--testbed", testbed, "--symptom", symptom,
                    sets=sets, status=status)


def whatif(diagnosis, folder, *words, status=0):
    return run_into(folder, "whatif", diagnosis.folder, *words, status=status)


@pytest.fixture(scope="module")
def collapsed(tmp_path_factory):
    return diagnose(tmp_path_factory.mktemp("twin"), MILD_CUTS, "collapse", 1)


def test_the_cause_is_named_and_its_remedy_works_on_the_hidden_device(tmp_path, collapsed):
    [finding] = collapsed.result["findings"]
    assert (finding["key"], finding["basis"], finding["explains"]) == (
        "rp.first_cut", "twin", ["collapse"])
    remedy = finding["remedy"]
    assert remedy["value"] == 0.5 and "rpg_min_dec_fac" in remedy["how"]
    fabric, load = collapsed.folder.parent / "fabric.cfg", collapsed.folder / "twin-load.cfg"
    mended = run(tmp_path / "mended", load, {f"model.{remedy['key']}": remedy["value"]}, fabric)
    assert mended.value("symptom.collapse") is False
    assert remedy["before"] < 0.7 * remedy["after"]
    assert remedy["after"] == pytest.approx(mended.value("e2e.goodput"), rel=0.15)

    saved = collapsed.folder / finding["scenario"]
    run(tmp_path / "ill", saved, MILD_CUTS, fabric, status=1)
    run(tmp_path / "well", saved, None, fabric, status=0)


def test_another_cure_is_only_a_work_around(collapsed):
    [check] = collapsed.result["twin"]["checks"]
    cures = {change["key"]: change["reference"] for attempt in check["attempts"]
             for change in attempt["changes"] if attempt["cures"]}
    assert check["reproduced"] and cures["switch.pfc"] == "none"
    assert "a work-around, and not the cause: switch.pfc = true" in collapsed.done.stdout


def text_of(done, tmp_path):
    page = Page(done.folder / "report.html", tmp_path / "profile")
    page.check()
    return page.text


def test_the_report_sets_the_proof_before_the_work_arounds(tmp_path, collapsed):
    text = text_of(collapsed, tmp_path)
    places = [text.index(words) for words in (
        "With the usual value, a NIC keeps 0.5", "The twin, with the remedy", "the symptom ends",
        "RemedyBring rp.first_cut to 0.5", "Work-arounds", "switch.pfc = true ends the collapse")]
    assert places == sorted(places)
    measured, usual = (guide["at"] for guide in collapsed.chart_of("rp.first_cut")["guides"])
    assert (measured, usual) == pytest.approx((97e9, 50e9), rel=0.02)


def test_the_analyzer_alone_repeats_the_proof(tmp_path, collapsed):
    anytest("analyze", collapsed.folder, "-o", tmp_path / "again", status=1)
    assert Run(tmp_path / "again").result["findings"] == collapsed.result["findings"]


def test_whatif_predicts_and_says_so(tmp_path, collapsed):
    mended = whatif(collapsed, tmp_path / "one", "--set", "rp.first_cut=0.5")
    assert mended.value("symptom.collapse") is False
    assert mended.result["verdict"].startswith("Simulated: a prediction by the twin of run:")
    assert "This is a prediction" in text_of(mended, tmp_path)
    swept = whatif(collapsed, tmp_path / "two", "--vary", "rp.first_cut=0.5,0.97", status=None)
    well, ill = (it["figures"]["e2e.goodput"]["value"] for it in swept.result["sweep"]["points"])
    assert ill < 0.7 * well
    assert whatif(collapsed, tmp_path / "three", "e2e/pair").result["scenario"] == "e2e/pair"
    assert "no diagnosis or fingerprint" in anytest("whatif", tmp_path / "one", status=2).stderr
    assert "no result.json" in anytest("whatif", tmp_path, status=2).stderr


def test_a_mechanism_that_is_not_measured_is_not_reproduced(tmp_path):
    """The switch starves the light class, and no parameter stands for its weights."""
    sets = {"model.switch.weights": "[1, 1, 1, 1000, 1, 1, 1, 1]", "model.cp.rate": "90Gbps"}
    done = diagnose(tmp_path, sets, "latency", 3)
    result = done.result
    assert "The twin does not reproduce the symptom" in text_of(done, tmp_path)
    assert not result["findings"] and not result["twin"]["reproduced"]
    assert "something is at work that Anytest does not model" in result["verdict"]
    predicted = whatif(done, tmp_path / "next", "e2e/pair").result["verdict"]
    assert "did NOT reproduce the fabric's victim.p50_after" in predicted


@pytest.mark.parametrize("case, symptom, key, proved", [
    ("short-headroom", "collapse", "cp.headroom", True),
    ("pause-before-marking", "pause", "cp.xoff", False)])  # the usual XOFF only eases it
def test_a_lossless_switchs_fault_is_not_incidental(tmp_path, case, symptom, key, proved):
    result = run_into(tmp_path / "run", "diagnose", "--testbed", f"cases/{case}", "--symptom",
                      symptom, status=1).result
    [finding] = result["findings"]
    assert result["twin"]["reproduced"] and finding["key"] == key
    assert symptom in finding["explains"] and ("proof" in finding.get("remedy", ())) == proved
    assert result["verdict"].startswith("Simulated: the switch")


def test_a_harm_without_a_reference_takes_its_remedy_from_the_twin(tmp_path):
    sets = {"model.switch.pfc": "true", "model.cp.xoff": "40KB", "model.cp.kmin": "1MB"}
    [finding] = diagnose(tmp_path, sets, "pause", 1).result["findings"]
    assert "before it marks" in finding["summary"] and finding["remedy"]["after"] < 0.1
    mended = run(tmp_path / "mended", tmp_path / "run" / "twin-load.cfg",
                 sets | {"model.cp.xoff": finding["remedy"]["value"]}, tmp_path / "fabric.cfg")
    assert mended.value("symptom.pause") is False


def test_the_one_sound_nic_is_not_blamed_for_its_peers(tmp_path):
    sets = {"model.rp.first_cut": 0.99,
            "model.fault": '{ key = "rp.first_cut"; value = 0.5; device = "sender1"; }'}
    [finding] = diagnose(tmp_path, sets, "collapse", 1).result["findings"]
    assert finding["devices"] == ["model sender0", "model sender2"]
    assert (finding["explains"], finding["remedy"]["value"]) == (["collapse"], 0.5)


def test_hardware_hosts_with_long_names_make_a_twin(tmp_path, collapsed):
    """A stored diagnosis, as if the example's hosts had given it."""
    host = "a-host-in-the-cluster-of-the-eastern-region.internal.example-"
    text = (collapsed.folder / "result.json").read_text()
    for nic, device in (("receiver0", "a mlx5_0"), ("sender0", "b mlx5_0"),
                        ("sender1", "c mlx5_bond_0"), ("sender2", "d mlx5_0")):
        text = text.replace(f"model {nic}", host + device)
    result = json.loads(text)
    example = (ROOT / "conf/testbeds/connectx.cfg").read_text()
    result["setup"]["testbed"] = example.replace('name = "host-', f'name = "{host}')
    folder = tmp_path / "a stored run"
    folder.mkdir()
    (folder / "result.json").write_text(json.dumps(result))
    assert whatif(Run(folder), tmp_path / "next", status=None).value("symptom.collapse") is True
    assert "declared" not in (folder / "twin.cfg").read_text()


def test_a_fabric_of_more_nics_than_the_model_has_makes_a_twin(tmp_path, collapsed):
    more = "".join(f', {{ name = "spare{host}"; nics = (' + ", ".join(
        f'{{ name = "n{n}"; device = "mlx5_{n}"; roles = ["sender"]; '
        f'address = "198.18.{100 + host}.{n + 1}"; }}' for n in range(8)) + "); }"
        for host in range(3))
    result = collapsed.result
    example = (ROOT / "conf/testbeds/connectx.cfg").read_text()
    head, _, tail = example.rpartition(");")
    result["setup"]["testbed"] = f"{head}{more});{tail}"
    (tmp_path / "result.json").write_text(json.dumps(result))
    assert whatif(Run(tmp_path), tmp_path / "next", status=None).value("e2e.goodput") > 0
    assert (tmp_path / "twin.cfg").read_text().count('"sender"') > 8


def test_one_failed_qp_on_a_full_link_is_a_finding_but_no_collapse(tmp_path):
    flows = ('({ senders = 2; qps = 4; rate = "200%"; ack_timeout = 9; },'
             '{ name = "frail"; first_sender = 2; rate = "100%"; ack_timeout = 1; retries = 0; })')
    done = run(tmp_path / "run", "e2e/incast", {"flows": flows}, status=1)
    assert done.value("e2e.failed_qps") == 1 and done.value("symptom.collapse") is False


def test_nothing_of_the_model_reaches_the_twin(tmp_path):
    """Two receivers that differ only in what no receiver's trial shows have the same twin."""
    hidden = {"model.rp.first_cut": 0.77, "model.cp.kmin": "77KB", "model.switch.paths": 7,
              "model.host.tail": "77us", "model.dcqcn": "ns3", "model.switch.group_ports": 7,
              "model.fault": '{ key = "cp.pmax"; value = 0.77; }'}
    twins = []
    for name, sets in (("a", {}), ("b", hidden)):
        folder = tmp_path / name / "run"
        anytest("fingerprint", "--role", "np", "--testbed", "-", "-o", folder,
                *set_flags(sets | {"model.np.cnp_interval": "9us"}), status=0,
                input=write_testbed(tmp_path / "fabric.cfg", declared=False).read_text())
        shutil.rmtree(folder / "config")
        predicted = whatif(Run(folder), tmp_path / name / "next", "np/cnp-line-rate")
        assert predicted.value("np.cnp_interval") == pytest.approx(9000, rel=0.03)
        assert "defaults for the sender NIC and the switch" in predicted.result["verdict"]
        twins.append((folder / "twin.cfg").read_text())
    assert twins[0] == twins[1]


def test_one_nic_of_the_twin_can_differ_until_its_key_is_set(tmp_path):
    testbed = tmp_path / "odd.cfg"
    testbed.write_text('base = "model"; model.exceptions = '
                       '({ key = "np.cnp_interval"; value = "12us"; device = "receiver0"; });')
    for sets, interval_ns in ((None, 12000), ({"model.np.cnp_interval": "6us"}, 6000)):
        done = run(tmp_path / str(interval_ns), "np/cnp-line-rate", sets, testbed)
        assert done.value("np.cnp_interval") == pytest.approx(interval_ns, rel=0.03)

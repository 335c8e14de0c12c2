"""`run --pcap` and `anytest export`, read back with tshark, h5py, csv and tarfile."""
import csv
import io
import ipaddress
import json
import resource
import subprocess
import tarfile
from collections import Counter

import h5py
import pytest

from by_hand import Pipeline
from harness import CNP, DROPPED, ROOT, Run, anytest, run, run_into, set_flags
from kills import Victim, kill
from test_stages import attach

SCENARIO = "np/cnp-line-rate"
BRIEF = {"duration": "200us"}
SECRETS = ["acme-east", "gpu-17.corp", "uplinkA", "cx7rx", "cx7tx", "room 42", "/home/alice"]
ADDRESSES = ["10.77.3.200", "10.77.3.201", "10.77.9.2", "10.77.9.3", "fd77::3:200", "fd77::9:2"]
TESTBED = """
name = "acme-east"; description = "room 42"; kind = "model";
declared = { np = { cnp_interval = "4us"; }; };
model = { np = { cnp_interval = "16us"; }; };
hosts = ({ name = "gpu-17.corp";
  ports = ({ name = "uplinkA"; device = "model"; roles = ["np", "rp"];
             address = "10.77.3.200"; address6 = "fd77::3:200"; addresses = 100; });
  nics = ({ name = "cx7rx"; device = "model"; roles = ["receiver"];
            address = "10.77.9.2"; address6 = "fd77::9:2"; },
          { name = "cx7tx"; device = "model"; roles = ["sender"];
            address = "10.77.9.3"; address6 = "fd77::9:3"; }); });
"""


def captured(folder, scenario=SCENARIO, sets=BRIEF, *words, status=0):
    return run_into(folder, "run", scenario, "--pcap", *set_flags(sets), *words, status=status)


def analyzed(path):
    return json.loads(anytest("analyze", path, "--json", "--no-files").stdout)


def good_icrcs(result):
    return result["observed"]["icrc_checked"] - result["packets"]["icrc_bad"]


def tshark(path, *fields):
    words = [word for field in fields for word in ("-e", field)]
    done = subprocess.run(["tshark", "-n", "-o", "ip.check_checksum:TRUE", "-r", path, "-T",
                           "fields", *words], capture_output=True, text=True, check=True)
    return [line.split("\t") for line in done.stdout.splitlines()]


def assert_agrees(done):
    assert analyzed(done.folder / "frames.pcapng")["packets"]["roce"] == \
        done.counter("tx_frames") + done.counter("rx_frames") > 0
    assert not list(done.folder.glob("streams/*.frames"))


def contents(path):
    """All that a file holds, with what is compressed in it."""
    data = path.read_bytes()
    if path.suffix == ".h5":
        with h5py.File(path, "r") as file:
            data += bytes(file["run"][()]) + file["trials"][:].tobytes()
            data += file["flows"][:].tobytes()
    return data


def assert_hidden(path, more=()):
    data = contents(path)
    originals = [text.encode() for text in SECRETS + ADDRESSES + list(more)]
    if path.suffix == ".pcapng":
        originals += [ipaddress.ip_address(text).packed for text in ADDRESSES] + [b"\x02\xa7\0\0"]
    assert [each for each in originals if each in data] == [], path.name


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return captured(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def packed(plain, tmp_path_factory):
    path = tmp_path_factory.mktemp("packed") / "run.h5"
    anytest("export", plain.folder, "--hdf5", path, status=0)
    return path


@pytest.fixture(scope="module", params=[4, 6])
def private(request, tmp_path_factory):
    """A faulty NIC on a site with names to hide."""
    folder = tmp_path_factory.mktemp("private")
    (folder / "site.cfg").write_text(TESTBED)
    sets = {"duration": "500us", "link.ip": request.param,
            "expect": '({ key = "np.cnp_interval"; at_most = "5us"; })',
            "question": "Is cx7rx at 10.77.9.2 on gpu-17.corp slow, as /home/alice/notes says?"}
    return captured(folder / "run", SCENARIO, sets, "--testbed", folder / "site.cfg", status=1)


def test_wireshark_sees_the_frames_of_the_records(plain):
    rows = tshark(plain.folder / "frames.pcapng", "frame.time_epoch", "frame.interface_name",
                  "frame.packet_flags_direction", "infiniband.bth.opcode", "infiniband.bth.psn")
    times = [int(row[0].replace(".", "")) for row in rows]
    assert times == sorted(times) and {row[1] for row in rows} == {"model:p0"}
    offsets = set()
    for stream, direction in (("model-tx0", 2), ("model-rx0", 1)):
        seen = [(time, int(row[3]), int(row[4])) for time, row in zip(times, rows)
                if row[3] and int(row[2], 0) == direction]
        records = plain.records(stream)
        assert [each[1:] for each in seen] == records[["opcode", "psn"]].tolist()
        offsets |= {each[0] - int(time) for each, time in zip(seen, records["time_ns"])}
    assert len(offsets) == 1


def test_the_capture_agrees_with_the_run(plain):
    result = analyzed(plain.folder / "frames.pcapng")
    for count in ("roce", "ce", "cnp"):
        assert result["packets"][count] == plain.result["packets"][count] > 0
    assert good_icrcs(result) == result["packets"]["roce"]
    assert result["measured"]["np.cnp_interval"]["value"] == pytest.approx(
        plain.value("np.cnp_interval"), rel=0.01)


def test_capturing_changes_no_record(plain, tmp_path):
    without = run(tmp_path, SCENARIO, BRIEF)
    assert not (tmp_path / "frames.pcapng").exists()
    for stream in ("model-tx0", "model-rx0"):
        assert without.records(stream).tobytes() == plain.records(stream).tobytes()


def test_fillers_and_dropped_frames_are_left_out(tmp_path):
    sets = {**BRIEF, "tester.pacer": "filler", "flows.rate": "30%", "tester.mode": "solo",
            "tester.tx_threads": 2, "rules": '({ action = "drop"; every = 7; })'}
    done = captured(tmp_path, sets=sets, status=None)
    assert done.counter("tx_fillers") and (done.records("model-tx0")["flags"] & DROPPED).any()
    assert b"\x01\x80\xc2\0\0\x0f" not in (tmp_path / "frames.pcapng").read_bytes()
    assert_agrees(done)


def test_capturing_on_the_wall_clock(tmp_path):
    assert_agrees(captured(tmp_path, SCENARIO, {"duration": "300ms", "flows.rate": "10Mbps"},
                           "--testbed", "null", status=None))


def test_the_snap_length_and_the_limit(tmp_path):
    done = captured(tmp_path, sets={**BRIEF, "tester.pcap_snap": 128, "tester.pcap_limit": "100KB"})
    assert 99000 < (tmp_path / "frames.pcapng").stat().st_size <= 100000
    result = analyzed(tmp_path / "frames.pcapng")
    assert "raise tester.pcap_limit" in done.done.stderr
    assert good_icrcs(result) < result["packets"]["ce"] and result["packets"]["ce"] > 400


def test_only_the_attempt_that_counts_is_captured(tmp_path):
    sets = {"duration": "1h", "flows.rate": "10Mbps", "tester.pcap": "true",
            "tester.pcap_snap": 128}
    with Victim(tmp_path, SCENARIO, sets) as victim:
        assert victim.until(victim.is_sending)
        assert kill(victim.ready_pids()["tx0"])
        assert victim.until(lambda: victim.run.trials()[0]["voided"])
        assert victim.until(victim.is_sending)
        victim.process.terminate()
        assert_agrees(victim.finish())


def test_a_pipeline_started_by_hand_captures(tmp_path):
    with Pipeline(tmp_path) as pipeline:
        assert_agrees(attach(pipeline, tmp_path / "run", {**BRIEF, "tester.pcap": "true"}))


def test_csv_has_every_record_and_no_formula(tmp_path):
    done = run(tmp_path, SCENARIO, {**BRIEF, "name": "=cmd|'/c calc'!A1,x", "flows.name": "@SUM"})
    rows = list(csv.DictReader(io.StringIO(anytest("export", tmp_path, "--csv", "-").stdout)))
    kinds = Counter(row["kind"] for row in rows)
    assert (kinds["sent"], kinds["received"]) == (done.counter("tx_frames"),
                                                  done.counter("rx_frames"))
    cnps = [row for row in rows if row["opcode"] == "CNP"]
    assert len(cnps) == (done.records("model-rx0")["opcode"] == CNP).sum()
    assert {(row["src_ip"], row["host"], row["port"]) for row in cnps} == {
        ("198.18.0.2", "model", "p0")}
    assert rows[0]["label"] == "'=cmd|'/c calc'!A1,x"
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]


def test_one_hdf5_file_holds_the_run(plain, packed):
    assert analyzed(packed) == plain.result
    with h5py.File(packed, "r") as file:
        records = file["streams/model-tx0"]
        assert records.shuffle and records.compression == "gzip"
        assert records[:].tobytes() == plain.records("model-tx0").tobytes()
        assert packed.stat().st_size < records.nbytes / 2


def test_an_exported_sweep_keeps_its_axes(tmp_path):
    anytest("sweep", SCENARIO, *set_flags(BRIEF), "--vary", "flows.qps=1,2", "--pcap", "-o",
            tmp_path / "run", status=0)
    done = Run(tmp_path / "run")
    anytest("export", done.folder, "--hdf5", tmp_path / "run.h5", status=0)
    assert done.result["sweep"] and analyzed(tmp_path / "run.h5") == done.result
    assert analyzed(done.folder / "frames.pcapng")["packets"]["ce"] == \
        done.counter("tx_frames", 0) + done.counter("tx_frames", 1)


def test_a_run_without_frames_gets_rebuilt_headers(tmp_path):
    done = run(tmp_path / "run", SCENARIO, BRIEF)
    anytest("export", done.folder, "--bundle", tmp_path / "bundle", status=0)
    capture = tmp_path / "bundle/rebuilt-headers.pcapng"
    assert b"NOT CAPTURED" in capture.read_bytes() and (tmp_path / "bundle/logs").is_dir()
    for count in ("roce", "ce", "cnp"):
        assert analyzed(capture)["packets"][count] == done.result["packets"][count]


def test_a_redacted_bundle_hides_the_site_and_repeats_the_finding(private, tmp_path):
    anytest("export", private.folder, "--bundle", tmp_path / "b.tar.gz", "--redact", status=0)
    with tarfile.open(tmp_path / "b.tar.gz") as archive:
        assert {each.uname for each in archive} == {""}
    subprocess.run(["tar", "-xzf", "b.tar.gz"], cwd=tmp_path, check=True)
    bundle = Run(tmp_path / "anytest-bundle")
    for path in bundle.folder.iterdir():
        assert_hidden(path, [str(private.folder), str(ROOT)])
    assert bundle.value("np.cnp_interval") == private.value("np.cnp_interval")
    assert len(bundle.result["findings"]) == len(private.result["findings"]) == 1
    assert b"Is nic_1 at " in contents(bundle.folder / "scenario.cfg")

    result = analyzed(bundle.folder / "frames.pcapng")
    assert good_icrcs(result) == result["packets"]["roce"] == 5000
    rows = tshark(bundle.folder / "frames.pcapng", "_ws.col.Source", "ip.checksum.status")
    assert {row[1] for row in rows} <= {"1", ""}
    table = anytest("export", private.folder, "--csv", "-", "--redact", status=0).stdout
    assert {row[0] for row in rows} == {
        row["src_ip"] for row in csv.DictReader(io.StringIO(table))} - {""}

    command, = [line.split() for line in (bundle.folder / "README.txt").read_text().splitlines()
                if line.startswith("    anytest run")]
    anytest(*command[1:], "-o", tmp_path / "again", cwd=bundle.folder, status=1)
    assert Run(tmp_path / "again").result["verdict"] == bundle.result["verdict"]


def test_a_redacted_testbed_names_nothing_of_the_site_and_still_loads(tmp_path):
    (tmp_path / "site.cfg").write_text(
        TESTBED.replace('"cx7rx";', '"cx7rx"; leaf = "tor-a7";').replace("model = {", """
        scan = { topology = "acme-topology.conf"; };
        model = { outage = { ports = ["uplinkA"]; from = "1s"; };
            tap = { nics = ["cx7rx"]; folder = "alice-taps"; };
            fleet = { down = "gpu[40-41]"; busy = "gpu[50-51]"; };
            faults = ({ at = "tor-b9"; loss = 0.5; });"""))
    (tmp_path / "alice-taps").mkdir()
    anytest("run", SCENARIO, "--testbed", "site.cfg", *set_flags(BRIEF), "-o", "run", cwd=tmp_path)
    anytest("export", "run", "--bundle", "b", "--redact", cwd=tmp_path, status=0)
    for path in (tmp_path / "b").iterdir():
        assert_hidden(path, ["tor-a7", "tor-b9", "acme-topology", "alice-taps", "gpu["])
    anytest("run", "scenario.cfg", "--testbed", "testbed.cfg", cwd=tmp_path / "b", status=0)


def test_redaction_spares_the_words_that_a_nic_or_a_port_shares(tmp_path):
    (tmp_path / "site.cfg").write_text(TESTBED.replace("uplinkA", "rx").replace(
        "nics = (", """nics = ({ name = "sender"; device = "model"; roles = ["sender"];
                                 address = "10.77.9.4"; },"""))
    (tmp_path / "e2e.cfg").write_text("""role = "e2e"; duration = "1ms"; measures = ["goodput"];
        flows = ({ senders = 2; }); expect = ({ key = "e2e.jain_senders"; at_least = 0.5; });""")
    run(tmp_path / "e2e", tmp_path / "e2e.cfg", testbed=tmp_path / "site.cfg")
    run(tmp_path / "paused", SCENARIO, {"duration": "1ms", "model.switch.pfc": "true",
                                        "model.np.drain_rate": "10Gbps"},
        tmp_path / "site.cfg", status=None)
    for name in "e2e", "paused":
        anytest("export", tmp_path / name, "--hdf5", tmp_path / f"{name}.h5", "--redact", status=0)
    anytest("analyze", tmp_path / "e2e.h5", status=0)
    nics = json.loads(anytest("analyze", tmp_path / "paused.h5", "--json").stdout)["nics"]
    assert sorted(row["direction"] for nic in nics for row in nic["paused"]) == ["rx", "tx"]


@pytest.mark.parametrize("device", ["pci:0000:3b:00.0", "3b:00.0,tx_pp=500", "pcap:uplink7"])
def test_a_redacted_run_of_real_ports_still_opens(tmp_path, device):
    """The trace is made to say that it ran on hardware."""
    done = run(tmp_path / "run", SCENARIO, BRIEF)
    trial = done.trials()[0]
    trial["testbed"] = f"""kind = hardware; limits = {{ rate = 1Tbps; duration = 1s; pause = 1s; }};
        hosts = {{ name = model;
            ports = {{ name = p0; device = "{device}"; roles = np; address = 10.77.3.1; }};
            nics = {{ name = n0; device = mlx5_0; roles = receiver; address = 10.77.9.2; }}; }};"""
    with h5py.File(done.folder / "trace.h5", "r+") as file:
        file["trials"][0] = json.dumps(trial)
    anytest("export", done.folder, "--hdf5", tmp_path / "run.h5", "--redact", status=0)
    assert b"uplink7" not in h5py.File(tmp_path / "run.h5")["trials"][0]
    assert "np.cnp_count" in anytest("analyze", tmp_path / "run.h5").stdout


GROUP_NAMED_AS_A_NIC = """role = "e2e"; duration = "1ms"; measures = ["layers"];
flows = ({ name = "cx7tx"; workers = 1; }, { name = "other"; workers = 1; });
expect = ({ key = "host.cx7tx.total_p50"; at_least = "1ns"; });"""


def test_redaction_renames_a_group_in_an_expected_key_too(tmp_path):
    (tmp_path / "site.cfg").write_text(TESTBED)
    (tmp_path / "s.cfg").write_text(GROUP_NAMED_AS_A_NIC)
    done = run(tmp_path / "run", tmp_path / "s.cfg", testbed=tmp_path / "site.cfg")
    anytest("export", done.folder, "--hdf5", tmp_path / "run.h5", "--redact", status=0)
    assert "host.nic_2.total_p50" in anytest("analyze", tmp_path / "run.h5", status=0).stdout


def test_redaction_renames_a_group_in_a_baseline_too(tmp_path):
    (tmp_path / "site.cfg").write_text(TESTBED)
    (tmp_path / "s.cfg").write_text(GROUP_NAMED_AS_A_NIC)
    (tmp_path / "mine.cfg").write_text('tests = ({ scenario = "s.cfg"; });')
    suite = "suite", tmp_path / "mine.cfg", "--testbed", tmp_path / "site.cfg"
    run_into(tmp_path / "old", *suite, status=0)
    run_into(tmp_path / "new", *suite, "--baseline", tmp_path / "old", status=0)
    anytest("export", tmp_path / "new", "--hdf5", tmp_path / "run.h5", "--redact", status=0)
    assert_hidden(tmp_path / "run.h5")
    anytest("analyze", tmp_path / "run.h5", status=0)


def test_the_bundle_of_a_diagnosis_repeats_its_finding(tmp_path):
    anytest("diagnose", "--role", "np", "--set", "model.np.cnp_interval=16us", "-o",
            tmp_path / "run", status=1)
    anytest("export", tmp_path / "run", "--bundle", tmp_path / "b", "--redact", status=0)
    command = "run findings/np.cnp_interval.cfg --testbed testbed.cfg"
    assert command in (tmp_path / "b/README.txt").read_text()
    anytest(*command.split(), "-o", tmp_path / "again", cwd=tmp_path / "b", status=1)


@pytest.mark.parametrize("form, name", [("--csv", "run.csv"), ("--hdf5", "run.h5")])
def test_the_other_forms_are_redacted_too(private, tmp_path, form, name):
    anytest("export", private.folder, form, tmp_path / name, "--redact", status=0)
    assert_hidden(tmp_path / name)
    assert b"host_1" in contents(tmp_path / name)


@pytest.mark.parametrize("form", ["--csv", "--hdf5", "--bundle"])
def test_nothing_is_overwritten_or_left_half_written(plain, tmp_path, form):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    (tmp_path / "mine").write_text("keep")
    assert "exists" in anytest("export", plain.folder, form, tmp_path / "mine", status=2).stderr
    assert "cannot write" in anytest("export", plain.folder, form, tmp_path / "new", status=2,
                                     preexec_fn=limit).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine", "keep")]


@pytest.mark.parametrize("cause", ["truncated", "damaged", "newer", "not an Anytest"])
def test_a_bad_hdf5_file_is_named_for_what_it_is(packed, tmp_path, cause):
    path, data = tmp_path / "bad.h5", bytearray(packed.read_bytes())
    with h5py.File(packed, "r") as file:
        data[file["streams/model-tx0"].id.get_chunk_info(0).byte_offset + 99] ^= cause == "damaged"
    path.write_bytes(data[:-500] if cause == "truncated" else data)
    if cause in ("newer", "not an Anytest"):
        with h5py.File(path, "r+" if cause == "newer" else "w") as file:
            file.attrs["format" if cause == "newer" else "weather"] = 9
    assert cause in anytest("analyze", path, status=2).stderr
    assert cause in anytest("export", path, "--hdf5", tmp_path / "new.h5", status=2).stderr


@pytest.mark.parametrize("words", [[], ["--csv"], ["--csv", "--redact"], ["--hdf5", "-"],
                                   ["--csv", "a", "--hdf5", "b"], ["--pdf", "a"]])
def test_bad_usage_writes_nothing(plain, tmp_path, words):
    assert anytest("export", plain.folder, *words, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())

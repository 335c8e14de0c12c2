"""Damaged records are noticed, with and without checksums, and no device is blamed for them."""
import json
import random
import shutil
import zlib

import h5py
import numpy as np
import pytest

from harness import Run, anytest, run

HEADER, ROW, STRETCH = 4096, 32, 16384
SUITE = """tests = ( { scenario = "np/cnp-line-rate"; set = ["duration=2ms"]; },
                     { scenario = "np/one-mark"; } );"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    return {
        "packets": run(folder / "packets", "np/cnp-line-rate", {"duration": "10ms"}),
        "bins": run(folder / "bins", "np/cnp-line-rate",
                    {"duration": "10ms", "record": "summary", "bin": "5us", "measures": "[]"}),
    }


def copy_of(original, tmp_path, checksums=True):
    """Without checksums, it is a run as the first release stored it."""
    copy = Run(shutil.copytree(original.folder, tmp_path / "copy"))
    trials = copy.trials()
    with h5py.File(copy.folder / "trace.h5", "r+") as file:
        for index, trial in enumerate([] if checksums else trials):
            for stream in (stream for host in trial["hosts"] for stream in host["streams"]):
                del stream["checksum"]
            file["trials"][index] = json.dumps(trial, separators=(",", ":"))
    return copy


def spoil(done, stream, how="zeroed", where=0.5, size=STRETCH):
    path = done.folder / "streams" / f"{stream}.h5"
    data = bytearray(path.read_bytes())
    at = HEADER + int((len(data) - HEADER - size) * where) // ROW * ROW
    other = at - size if where else at + size
    data[at:at + size] = {"zeroed": bytes(size), "overwritten": random.Random(1).randbytes(size),
                          "ones": b"\1" * size, "repeated": data[other:other + size]}[how]
    path.write_bytes(data)


def assert_damaged(*words, stream):
    result = json.loads(anytest(*words, "--json", status=3).stdout)
    assert f"stream {stream} is damaged" in result["verdict"]
    assert result["findings"] == [] and not result["valid"]
    return result


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("mode, stream", [("packets", "model-tx0"), ("packets", "model-rx0"),
                                          ("bins", "model-tx0")])
def test_a_damaged_stretch_is_noticed(runs, tmp_path, mode, stream, checksums):
    copy = copy_of(runs[mode], tmp_path, checksums)
    anytest("analyze", copy.folder, "--quiet", status=0)
    for how in ("zeroed", "overwritten", "ones", "repeated"):
        for where in (0, 0.5, 1):
            shutil.copy(runs[mode].folder / "streams" / f"{stream}.h5", copy.folder / "streams")
            spoil(copy, stream, how, where)
            result = assert_damaged("analyze", copy.folder, "--no-files", stream=stream)
            assert result["measured"] == {}, (how, where)


@pytest.mark.parametrize("byte", range(0, ROW, 3))
def test_the_checksum_notices_one_bit(runs, tmp_path, byte):
    copy = copy_of(runs["packets"], tmp_path)
    path = copy.folder / "streams" / "model-rx0.h5"
    data = bytearray(path.read_bytes())
    data[HEADER + 1000 * ROW + byte] ^= 1 << byte % 8
    path.write_bytes(data)
    assert_damaged("analyze", copy.folder, stream="model-rx0")


def test_the_checksum_is_the_documented_one(runs):
    for stream in runs["packets"].trials()[0]["hosts"][0]["streams"]:
        rows = runs["packets"].records(stream["name"])[stream["first_row"]:stream["end_row"]]
        words = np.frombuffer(rows.tobytes(), "<u8").reshape(-1, 4)
        sums = words.sum(axis=0).tobytes() + words.cumsum(axis=0).sum(axis=0).tobytes()
        assert stream["checksum"] == zlib.crc32(sums)


@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
def test_a_truncated_stream_is_refused(runs, tmp_path, kept):
    copy = copy_of(runs["packets"], tmp_path)
    path = copy.folder / "streams" / "model-rx0.h5"
    data = path.read_bytes()
    path.write_bytes(data[:HEADER + int((len(data) - HEADER) * kept)])
    for words in (["analyze"], ["compare", runs["packets"].folder]):
        assert "model-rx0" in anytest(*words, copy.folder, status=2).stderr


@pytest.mark.parametrize("checksums", [True, False])
def test_compare_and_export_pass_no_damage_on(runs, tmp_path, checksums):
    sound, copy = runs["packets"].folder, copy_of(runs["packets"], tmp_path, checksums)
    spoil(copy, "model-rx0")
    assert "in B" in assert_damaged("compare", sound, copy.folder, stream="model-rx0")["verdict"]
    assert "in A" in assert_damaged("compare", copy.folder, sound, stream="model-rx0")["verdict"]
    done = anytest("export", copy.folder, "--csv", tmp_path / "a.csv", status=2)
    assert "model-rx0 is damaged" in done.stderr and not (tmp_path / "a.csv").exists()
    anytest("export", copy.folder, "--hdf5", tmp_path / "a.h5", status=0)
    assert_damaged("analyze", tmp_path / "a.h5", stream="model-rx0")
    anytest("export", copy.folder, "--bundle", tmp_path / "bundle", status=0)
    assert "is damaged" in Run(tmp_path / "bundle").result["verdict"]


def test_no_stretch_of_a_packed_file_can_be_zeroed_to_change_its_result(runs, tmp_path):
    packed = tmp_path / "a.h5"
    anytest("export", runs["packets"].folder, "--hdf5", packed, status=0)
    data, sound = packed.read_bytes(), runs["packets"].result
    for at in range(0, len(data), len(data) // 30):
        packed.write_bytes(data[:at] + bytes(len(data[at:at + 512])) + data[at + 512:])
        done = anytest("analyze", packed, "--json")
        assert done.returncode in (2, 3) or json.loads(done.stdout) == sound, at


def test_a_suite_leaves_out_only_the_damaged_trial(tmp_path):
    (tmp_path / "suite.cfg").write_text(SUITE)
    suite = ["suite", tmp_path / "suite.cfg", "--testbed", "model", "-o"]
    first = Run(tmp_path / "first", anytest(*suite, tmp_path / "first", status=0))
    spoil(first, "model-rx0", where=0, size=4096)
    result = assert_damaged("analyze", first.folder, stream="model-rx0")
    assert [test["outcome"] for test in result["tests"]] == ["open", "passed"]
    done = anytest(*suite, tmp_path / "second", "--baseline", first.folder, status=3)
    assert "missing from the baseline" in done.stdout
    done = anytest(*suite, first.folder, "--resume")
    assert done.returncode in (2, 3) and first.result["findings"] == []

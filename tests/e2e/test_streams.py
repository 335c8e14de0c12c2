"""Stock h5py and h5dump read what the logger's writer leaves, whatever happens to it."""
import itertools
import json
import os
import resource
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest

from harness import TIMEOUT, TOOLS

FIELDS = ("time_ns", "aux", "flow", "psn", "wire_bytes",
          "kind", "opcode", "syndrome", "tos", "flags", "port")
ROWS = 1500
both_writers = pytest.mark.parametrize("writer", ["uring", "pwrite"])


def command(folder, writer, rows=ROWS, slots=1024):
    return [TOOLS / "logger_producer", folder / "stream.h5", folder / "ring",
            str(slots), str(rows), writer]


def produce(folder, writer, inject=None, **options):
    """Runs the producer to its end; `inject` is a fault for strace to put in a system call."""
    tracer = ["strace", "-o", folder / "calls", "-e", f"inject={inject}"] if inject else []
    if inject:  # the leak checker cannot work under a tracer
        options["env"] = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run(tracer + command(folder, writer), capture_output=True, text=True,
                          timeout=TIMEOUT, **options)


def check_rows(records, last=None):
    """Checks the dataset's rows, or its last ones, against their numbers; returns the count."""
    count = len(records)
    first = max(0, count - last) if last else 0
    table, row = records[first:], np.arange(first, count, dtype=np.uint64)
    assert table.dtype.names == FIELDS and table.dtype.itemsize == 32
    wanted = [row + 1, ~row, row * 3, row * 5, row * 7] + [row + n for n in range(1, 7)]
    for name, values in zip(FIELDS, wanted):
        assert np.array_equal(table[name], values.astype(table.dtype[name])), name
    return count


def rows_in(folder, last=None):
    with h5py.File(folder / "stream.h5", "r") as file:
        assert list(file) == ["records"]
        assert file.attrs["format"] == file["records"].attrs["format"] == 1
        return check_rows(file["records"], last)


def h5dump(*args):
    return subprocess.run(["h5dump", *args], check=True, capture_output=True, text=True,
                          errors="replace", timeout=TIMEOUT).stdout


def assert_complete(folder, done):
    assert done.returncode == 0, done.stderr
    assert rows_in(folder) == ROWS
    assert (folder / "stream.h5").stat().st_size == 4096 + 32 * ROWS


@both_writers
def test_stock_tools_open_a_stream(tmp_path, writer):
    assert_complete(tmp_path, produce(tmp_path, writer))
    assert f"( {ROWS} )" in h5dump(tmp_path / "stream.h5")


@both_writers
def test_a_growing_stream_can_be_read(tmp_path, writer):
    counts = set()
    deadline = time.monotonic() + TIMEOUT
    with subprocess.Popen(command(tmp_path, writer, rows=0), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as producer:
        while len(counts) < 100:
            assert producer.poll() is None and time.monotonic() < deadline
            if (tmp_path / "stream.h5").exists():
                count = rows_in(tmp_path, last=2000)
                assert count >= max(counts, default=0)
                counts.add(count)
        assert "wire_bytes" in h5dump("-H", tmp_path / "stream.h5")
        report = json.loads(producer.communicate(timeout=TIMEOUT)[0])
    assert rows_in(tmp_path) == report["rows"] >= max(counts)


@pytest.mark.parametrize("writer,calls", [
    ("pwrite", ["pwrite64", "ftruncate", "renameat2"]),
    ("uring", ["pwrite64", "io_uring_enter"]),
])
def test_a_kill_at_each_write_loses_nothing(tmp_path, writer, calls):
    kills = 0
    for call in calls:
        for number in itertools.count(1):
            folder = tmp_path / f"{call}-{number}"
            folder.mkdir()
            done = produce(folder, writer, f"{call}:signal=KILL:when={number}")
            if done.returncode == 0:
                break
            assert done.returncode == -signal.SIGKILL, done.stderr
            kills += 1
            released = np.fromfile(folder / "ring", np.uint64, 2)[1]
            if released or (folder / "stream.h5").exists():
                assert rows_in(folder) >= released
                h5dump("-H", folder / "stream.h5")
            assert_complete(folder, produce(folder, writer))
            assert sorted(os.listdir(folder)) == ["calls", "ring", "stream.h5"]
    assert kills >= 10


@pytest.mark.parametrize("inject", [
    "io_uring_setup:error=EPERM",
    "io_uring_enter:error=EPERM",
    "fcntl:error=EINVAL",  # neither locks nor O_DIRECT
])
def test_without_io_uring_pwrite_serves(tmp_path, inject):
    done = produce(tmp_path, "uring", inject)
    assert_complete(tmp_path, done)
    assert json.loads(done.stdout)["uring"] == 0 < json.loads(done.stdout)["pwrite"]


def test_io_uring_is_used_where_the_kernel_grants_it(tmp_path):
    done = produce(tmp_path, "uring", "fdatasync:error=EINVAL")
    assert_complete(tmp_path, done)
    setup, = (line for line in (tmp_path / "calls").read_text().splitlines()
              if line.startswith("io_uring_setup"))
    assert (json.loads(done.stdout)["uring"] > 0) == ("= -1" not in setup)


@pytest.mark.parametrize("inject", [
    "renameat2:error=EINVAL:when=1",
    "ftruncate:error=EPERM:when=1",
    "pwrite64:error=EINTR:when=1+2",
])
def test_a_poor_file_system_serves(tmp_path, inject):
    assert_complete(tmp_path, produce(tmp_path, "pwrite", inject))


def test_a_full_disk_is_named_and_the_stream_stays_readable(tmp_path):
    done = produce(tmp_path, "pwrite", "pwrite64:error=ENOSPC:when=6+")
    assert done.returncode == 3 and "the disk is full" in done.stderr
    assert 0 < rows_in(tmp_path) < ROWS
    assert f"first {rows_in(tmp_path)} records are kept" in done.stderr
    assert_complete(tmp_path, produce(tmp_path, "pwrite"))


@both_writers
def test_a_size_limit_keeps_every_block_that_fits(tmp_path, writer):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))

    done = produce(tmp_path, writer, preexec_fn=limit)
    assert done.returncode == 3 and "ulimit -f" in done.stderr
    assert 40000 // 4096 * 4096 <= 4096 + 32 * rows_in(tmp_path) <= 40000


@pytest.fixture
def sample(tmp_path):
    """A trace that has been moved since it was written."""
    (tmp_path / "first").mkdir()
    subprocess.run([TOOLS / "trace_sample"], cwd=tmp_path / "first", check=True)
    return (tmp_path / "first").rename(tmp_path / "moved run")


def test_stock_tools_open_a_moved_trace(sample):
    with h5py.File(sample / "trace.h5", "r") as file:
        assert json.loads(file["run"][()]) == {"streams": ["a-tx0"]}
        assert [json.loads(text)["label"] for text in file["trials"]] == [
            "a longer label, 4µs", "short"]
        flow, = file["flows"]
        assert (flow["trial"], flow["requester_qpn"]) == (1, 17)
        assert (flow["requester_ip"], flow["responder_ip"]) == (b"198.18.0.1", b"2001:db8::2")
        assert check_rows(file["streams/a-tx0"]) == 300
    assert "( 300 )" in h5dump(sample / "trace.h5")


@pytest.mark.parametrize("number,words", [(2, "newer"), ("text", "not an Anytest stream")])
def test_an_unknown_format_is_named_and_left_alone(tmp_path, number, words):
    with h5py.File(tmp_path / "stream.h5", "w") as file:
        file.attrs["format"] = number
    before = (tmp_path / "stream.h5").read_bytes()
    done = produce(tmp_path, "pwrite")
    assert done.returncode == 3 and words in done.stderr and done.stderr.count("\n") == 1
    assert (tmp_path / "stream.h5").read_bytes() == before

"""anytest trace, on a stand-in provider; and the analysis, on traces whose times are known."""
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BIN, TIMEOUT, anytest, wait_for
from traced import (APPLICATION, COMPLETE, COMPLETION, EPOCH_NS, FIRST, ON_STAND_IN, POST, QP,
                    SEND, SIGNALLED, UCX, Process, address, analyze, counts, ring, rows_of, trace)


def blamed(result):
    return [(finding["key"], finding["device"]) for finding in result["findings"]]


@pytest.mark.parametrize("extended", [0, 1])
def test_every_request_of_every_thread_is_recorded(tmp_path, extended):
    done = trace(tmp_path, "threads=4", "count=1000", "batch=8", "size=8192",
                 f"extended={extended}")
    assert "traced 4000 work requests" in done.stderr and not done.stdout
    result = analyze(tmp_path, status=None)
    assert counts(result) == {"qps": 4, "requests": 4000, "bytes": 4000 * 8192,
                              "by_verb": {"write": 4000}}
    assert result["application"]["completed"] == 4000
    layers = result["application"]["layers"]
    assert (layers["batch"]["p50"], layers["depth"]["max"], layers["completion"]["count"]) == (
        8, 8, 500)
    assert (tmp_path / "report.html").exists()
    rows = rows_of(tmp_path)
    qps = rows[rows["kind"] == QP]
    assert len(qps) == 8 and set(qps["wire_bytes"]) == {2048} and set(qps["tos"]) == {26 << 2}
    assert sorted(qps["flow"]) == sorted(qps["psn"])
    assert (rows[rows["kind"] == POST]["flags"] & 1).sum() == 500
    for secret in (b"PPPPPPPP", bytes.fromhex("01e7c25e"), bytes.fromhex("02e7c25e")):
        assert secret not in rows[["aux", "flow", "psn"]].tobytes()


def test_fork_and_exec_each_give_a_part(tmp_path):
    trace(tmp_path, "fork=1", "exec=1", "count=30", "size=8192")
    application = analyze(tmp_path)["application"]
    assert (application["processes"], application["requests"]) == (3, 30 + 30 + 100)


def test_a_refused_request_is_not_counted_as_sent(tmp_path):
    trace(tmp_path, "count=8", "batch=4", "refused=1")
    application = analyze(tmp_path)["application"]
    assert (application["requests"], application["refused"]) == (8 + 3, 1)


@pytest.mark.parametrize("refused", [0, 1])
def test_a_wait_outlasts_a_drained_cq_and_a_full_send_queue(tmp_path, refused):
    """It polls after each of four sleeps, and the wait begins at the second."""
    trace(tmp_path, "count=0", "spin=4000", f"refused={refused}")
    rows = rows_of(tmp_path)
    assert rows[rows["kind"] == COMPLETION]["aux"][0] > 1_900_000


def test_computing_after_a_few_empty_polls_is_no_wait(tmp_path):
    """The best of three, since losing the core among those polls would make it one."""
    trace(tmp_path, "count=0", "threads=3", "compute=50000")
    rows = rows_of(tmp_path)
    assert rows[rows["kind"] == COMPLETION]["aux"].min() < 25_000_000


def test_sleeping_on_an_armed_cq_is_a_wait(tmp_path):
    trace(tmp_path, "count=0", "compute=20000", "arm=1")
    rows = rows_of(tmp_path)
    assert rows[rows["kind"] == COMPLETION]["aux"][0] > 19_000_000


def test_a_libibverbs_without_a_gnu_hash_table(tmp_path):
    mocks = Path(__file__).parents[1] / "mocks/tracing"
    subprocess.run(["cc", "-shared", "-fPIC", mocks / "stand_in.c", "-Wl,--hash-style=sysv",
                    f"-Wl,--version-script={mocks}/stand_in.map", "-o",
                    tmp_path / "libibverbs.so.1"], check=True)
    done = trace(tmp_path / "trace", env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path)})
    assert "traced 100 work requests" in done.stderr


def test_streams_and_status_pass_through(tmp_path):
    done = anytest("trace", "-o", tmp_path, "--", "sh", "-c", "cat; echo oops >&2; exit 42",
                   input="some input", status=42)
    assert done.stdout == "some input" and done.stderr.startswith("oops\n")
    assert "sh made no RDMA call" in done.stderr
    assert "sh made no RDMA call" in anytest("analyze", tmp_path, status=2).stderr
    assert "not executable" in anytest("trace", "-o", tmp_path, "--", __file__, status=126).stderr
    assert "no such program" in anytest("trace", "-o", tmp_path, "--", "absent", status=127).stderr


def test_a_killed_application_leaves_a_whole_trace(tmp_path):
    trace(tmp_path, "count=777", "size=8192", "kill=9", status=-signal.SIGKILL)
    assert analyze(tmp_path)["application"]["requests"] == 777


def start_waiting(folder, *words):
    """Returns `anytest trace` and its writer, once that has begun the application's part."""
    process = subprocess.Popen([BIN / "anytest", "trace", "-o", folder, "--", APPLICATION, "wait=1",
                                "size=8192", *words], env=ON_STAND_IN, text=True,
                               **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE))
    assert process.stdout.readline() == "ready\n"
    wait_for(lambda: list(folder.glob("*/trace.h5")) or process.poll() is not None, "its trace")
    assert process.poll() is None
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    [writer] = (int(pid) for pid in children
                if Path(f"/proc/{pid}/comm").read_text() == "anytest-writer\n")
    return process, writer


def test_a_signal_reaches_the_application(tmp_path):
    process, _ = start_waiting(tmp_path)
    process.terminate()
    assert process.wait(TIMEOUT) == -signal.SIGTERM
    assert "posted no work request" in analyze(tmp_path)["verdict"]


def test_the_hangup_of_its_terminal_reaches_the_application(tmp_path):
    ours, its = pty.openpty()
    with subprocess.Popen(["setsid", "--ctty", BIN / "anytest", "trace", "-o", tmp_path, "--", "sh",
                           "-c", "echo; exec sleep 20"], stdin=its, stdout=subprocess.PIPE) as ran:
        os.close(its)
        ran.stdout.readline()
        os.close(ours)
        assert ran.wait(TIMEOUT) == -signal.SIGHUP


def test_each_signal_arrives_once_however_it_is_addressed(tmp_path):
    """Real-time signals are queued, and the lowest is taken first, so a copy would show."""
    script = ("from signal import *; pthread_sigmask(SIG_BLOCK, range(40, 44)); print(flush=True)\n"
              "while True: print(int(sigwait(range(40, 44))), flush=True)")
    process = subprocess.Popen([BIN / "anytest", "trace", "-o", tmp_path, "--", sys.executable,
                                "-c", script], stdout=subprocess.PIPE, start_new_session=True)
    try:
        process.stdout.readline()
        for send, number in (os.kill, 40), (os.killpg, 41), (os.kill, 42), (os.kill, 41):
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
    finally:
        process.terminate()
    assert process.wait(TIMEOUT) == -signal.SIGTERM


def test_a_killed_writer_leaves_the_application_running(tmp_path):
    process, writer = start_waiting(tmp_path, "count=500000", "time=1")
    os.kill(writer, signal.SIGKILL)
    output, errors = process.communicate("\n", TIMEOUT)
    assert process.returncode == 0 and int(output) > 0 and "cut off" in errors
    assert "is cut off" in analyze(tmp_path, status=3)["verdict"]


def test_a_full_ring_drops_and_counts(tmp_path):
    process, writer = start_waiting(tmp_path, "count=100000", "time=1")
    os.kill(writer, signal.SIGSTOP)
    try:
        process.stdin.write("\n")
        process.stdin.flush()
        process.stdout.readline()
    finally:
        os.kill(writer, signal.SIGCONT)
    assert "were dropped" in process.communicate(timeout=TIMEOUT)[1]
    result = analyze(tmp_path, status=3)
    application = result["application"]
    assert application["dropped"] and "ring full" in result["verdict"]
    assert application["requests"] + application["completed"] + application["dropped"] == 200000


def test_a_path_round_verbs_is_named_with_its_setting(tmp_path):
    assert "UCX_TLS=rc_verbs" in trace(tmp_path, "direct=1", "size=8192").stderr
    assert "mlx5 direct verbs" in analyze(tmp_path, status=3)["verdict"]
    assert "direct verbs" in anytest("analyze", tmp_path, "--write-scenario", "-").stdout
    trace(tmp_path / "only", "direct=1", "count=0")
    assert "UCX_TLS=rc_verbs" in anytest("replay", tmp_path / "only", status=2).stderr


def test_static_and_setuid_programs_run_and_are_named(tmp_path):
    subprocess.run(["cc", "-static", "-x", "c", "-", "-o", tmp_path / "static"], check=True,
                   input=b"int main(void) { return 5; }")
    Path(shutil.copy(shutil.which("false"), tmp_path / "setuid")).chmod(0o4755)
    for name, status, words in ("static", 5, "statically linked"), ("setuid", 1, "is setuid"):
        folder = tmp_path / f"of-{name}"
        assert words in anytest("trace", "-o", folder, "--", tmp_path / name, status=status).stderr
        assert words in anytest("replay", folder, status=2).stderr


def test_a_damaged_trace_is_refused_by_name(tmp_path):
    trace(tmp_path, "count=1000")
    [stream] = tmp_path.glob("*/streams/*.h5")
    whole = stream.read_bytes()
    for content, words in ((whole[:20000], "truncated"),
                           (whole[:8192] + b"\1" + whole[8193:], "damaged"),
                           (whole[:8192] + b"\2" + whole[8193:], "damaged")):
        if content != whole:
            stream.write_bytes(content)
            assert words in anytest("analyze", tmp_path, status=2).stderr


def test_ranks_share_a_folder_and_other_jobs_do_not(tmp_path):
    for job, rank in ("5", "0"), ("5", "1"), ("6", "0"):
        slurm = {"SLURM_JOB_ID": job, "SLURM_STEP_ID": "0", "SLURM_PROCID": rank}
        anytest("trace", "--", APPLICATION, "size=8192", cwd=tmp_path, status=0,
                env={**ON_STAND_IN, **slurm})
    first, second = tmp_path / "runs/trace-5.0", tmp_path / "runs/trace-6.0"
    shutil.copytree(first, tmp_path / "gathered/again")
    assert analyze(first, tmp_path / "gathered")["application"]["processes"] == 2
    for command in "analyze", "replay":
        assert "different jobs" in anytest(command, first, second, status=2).stderr


def test_two_commands_of_one_batch_script_are_different_jobs(tmp_path):
    for _ in range(2):
        trace(tmp_path, env={**ON_STAND_IN, "SLURM_JOB_ID": "5", "SLURM_PROCID": "0"})
    assert "one after the other" in anytest("analyze", tmp_path, status=2).stderr


def test_two_runs_with_the_same_qp_numbers_are_different_jobs(tmp_path, write_job):
    client, server = Process(0), Process(1, EPOCH_NS + 60 * 10**9)
    client.qp(1, 1, 2)
    server.qp(2, 0, 1)
    write_job(tmp_path, [client, server], job="")
    assert "different jobs" in anytest("analyze", tmp_path, status=2).stderr


def test_ucx_puts_are_counted_without_verbs(tmp_path):
    anytest("trace", "-o", tmp_path, "--", "ucx_perftest", "-l", "-t", "ucp_put_bw", "-n", "500",
            "-w", "0", "-s", "64", env={**os.environ, "UCX_TLS": "self"}, status=0)
    result = analyze(tmp_path)
    ucx = result["application"]["ucx"]
    assert (ucx["puts"], ucx["bytes"], result["application"]["requests"]) == (500, 500 * 64, 0)
    assert ucx["flushes"] and ucx["puts_per_flush"] > 10


@pytest.mark.parametrize("fault, expected", [
    ({}, []),
    ({"slow": 2}, [("path.straggler", "gpu2 mlx5_0 to gpu3 mlx5_0")]),
    ({"late": 1}, [("host.straggler", "gpu1 rank 1")]),
    ({"polls_late": 3}, [("host.straggler", "gpu3 rank 3")]),
])
def test_the_straggler_of_a_ring_is_named(tmp_path, write_job, fault, expected):
    result = analyze(write_job(tmp_path, ring(5, **fault)), status=len(expected))
    assert blamed(result) == expected
    assert expected or result["measured"]["host.dominant_layer"]["value"] == "completion"


@pytest.mark.parametrize("size, depth, took, status", [(4096, 4, 1, 0), (8192, 2, 1, 0),
                                                       (4096, 4, 3, 1)])
def test_less_under_way_on_a_long_path_is_no_straggler(tmp_path, write_job, size, depth, took,
                                                       status):
    """Every request takes a round trip of 200 us, or three on the slow path."""
    processes = [Process(host) for host in range(4)]
    shapes = [(size, depth, took * 200_000)] + [(8192, 4, 200_000)] * 3
    for process, shape in zip(processes, shapes):
        process.qp(1, process.host + 4, 1)
        step = shape[2] // shape[1]
        for n in range(100):
            process.post(1000 + n * step, 1, shape[0], SEND)
            process.completion(900 + n * step + shape[2], 1, step - 200)
    analyze(write_job(tmp_path, processes), status=status)


def closed_loop(process, count, size, above=200, post=100, wait=5000, start=0, thread=0):
    process.qp(thread + 1, 1, thread + 1)
    for n in range(count):
        ns = start + 1 + n * (above + post + wait)
        process.post(ns, thread + 1, size, took=post, thread=thread)
        process.completion(ns + post + wait, thread + 1, wait, thread=thread)
    return process


@pytest.mark.parametrize("times, layer", [({"above": 90_000}, "above_verbs"),
                                          ({"post": 90_000}, "post"),
                                          ({"wait": 90_000}, "completion")])
def test_the_layer_that_dominates_is_named(tmp_path, write_job, times, layer):
    result = analyze(write_job(tmp_path, [closed_loop(Process(0), 50, 65536, **times)]))
    assert result["measured"]["host.dominant_layer"]["value"] == layer
    assert result["application"]["layers"][layer]["p50"] == pytest.approx(90_000, rel=0.02)
    assert ("the network is not where" in result["verdict"]) == (layer != "completion")


def test_threads_that_share_a_qp_may_overtake_each_other(tmp_path, write_job):
    process = Process(0)
    process.qp(1, 1, 1)
    for n in range(50):
        for thread in 0, 1:
            own = {"thread": thread, "flow": 1, "wire_bytes": thread}
            process.add(1 + n * 10**5 + thread * 10, POST, psn=65536, aux=100,
                        flags=FIRST | SIGNALLED, **own)
            process.add(n * 10**5 + 99_000 - thread * 10, COMPLETION, opcode=1, aux=98_000, **own)
    application = analyze(write_job(tmp_path, [process]))["application"]
    assert application["layers"]["completion"]["count"] == 100
    assert application["time_shares"]["completion"] > 0.95


def test_the_pause_between_set_up_and_work_is_not_time_above_verbs(tmp_path, write_job):
    process = closed_loop(Process(0), 2, 16)
    closed_loop(process, 50, 65536, start=10**9)
    closed_loop(process, 2, 16, start=2 * 10**9)
    shares = analyze(write_job(tmp_path, [process]))["application"]["time_shares"]
    assert shares["completion"] == pytest.approx(5000 / 5300, abs=0.01)


@pytest.mark.parametrize("puts_per_flush, status", [(1, 1), (32, 0)])
def test_puts_that_are_flushed_one_by_one(tmp_path, write_job, puts_per_flush, status):
    process = Process(0)
    for n in range(1, 129):
        process.add(n * 6000, UCX, flow=1, wire_bytes=1, psn=64, aux=200, flags=COMPLETE)
        if n % puts_per_flush == 0:
            process.add(n * 6000 + 5000, UCX, flow=1, wire_bytes=1, opcode=2, aux=4900,
                        flags=COMPLETE)
    result = analyze(write_job(tmp_path, [process]), status=status)
    assert result["application"]["ucx"]["puts_per_flush"] == puts_per_flush
    assert blamed(result) == [("host.one_by_one", "gpu0 rank 0")] * status


def test_writes_that_are_awaited_one_by_one(tmp_path, write_job):
    result = analyze(write_job(tmp_path, [closed_loop(Process(0), 50, 64)]), status=1)
    assert blamed(result) == [("host.one_by_one", "gpu0 rank 0")]


@pytest.mark.parametrize("many, said, status", [
    ({}, None, 0), ({"post": 16_000}, "contend", 1), ({"wait": 21_000}, "gain of", 0)])
def test_a_gain_that_stops_as_workers_are_added(tmp_path, write_job, many, said, status):
    process = closed_loop(Process(0), 200, 65536)
    for thread in range(4):
        closed_loop(process, 200, 65536, start=2_000_000, thread=thread + 1, **many)
    verdict = analyze(write_job(tmp_path, [process]), status=status)["verdict"]
    assert (said in verdict and "stops at 1" in verdict) if said else "stops" not in verdict


def test_failed_requests_are_a_finding_and_flushed_ones_are_not(tmp_path, write_job):
    for status, exit_status in (5, 0), (12, 1):
        process = closed_loop(Process(0), 10, 65536)
        process.post(10**6, 1, 65536)
        process.completion(2 * 10**6, 1, opcode=0, status=status)
        result = analyze(write_job(tmp_path / str(status), [process]), status=exit_status)
        assert result["application"]["failed"] == exit_status


def test_a_job_that_hung_on_a_request_is_not_cleared(tmp_path, write_job):
    process = closed_loop(Process(0), 10, 65536)
    process.post(10**6, 1, 65536)
    write_job(tmp_path, [process], ended_ns=EPOCH_NS + 600 * 10**9)
    verdict = analyze(tmp_path, status=3)["verdict"]
    assert f"had not seen 1 request from gpu0 mlx5_0 to {address(1)} complete" in verdict

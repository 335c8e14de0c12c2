"""Stopping the driver on libibverbs with requests in flight. `make test-sanitized` runs it too."""
import pytest

from harness import Run
from loopback import run_script

DEPTH = 16
# The SENDs find no receive, and so stay in flight whatever the timing.
SCENARIO = f"""
role = "e2e"; mtu = 4096; duration = "5s";
flows = (
    {{ workers = 2; qps = 1; message = "64KiB"; depth = 64; batch = 4; signal_every = 4; }},
    {{ verb = "read"; workers = 1; message = "64KiB"; depth = {DEPTH}; }},
    {{ verb = "send"; workers = 1; message = 64; depth = {DEPTH}; receives = 0; rnr_timer = 0; }}
);
"""
RUN = '"$1" run ./busy.cfg --testbed ./testbed.cfg --set flows.ack_timeout=20 -o out'
ENDINGS = {
    "duration": f"{RUN}; [ $? != 2 ]",
    "signal": f"""{RUN} --set duration=60s &
        counter=/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_rnr_err
        until [ "$(cat $counter)" -gt 2 ]; do kill -0 $! || exit; sleep 0.2; done
        kill $!; wait $!; [ $? != 2 ]""",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_stopping_with_requests_in_flight_is_clean(tmp_path, ending):
    ran = Run(run_script(tmp_path, ENDINGS[ending], {"busy": SCENARIO}, cpus=2) / "out")
    [trial] = ran.trials()
    assert trial["complete"] and ran.counter("verbs_completions") > 0
    assert ran.counter("verbs_posts") - ran.counter("verbs_completions") >= DEPTH
    for stage in ("verbs", "logger", "host"):  # a sanitizer, or a stage that failed, writes there
        assert (ran.folder / "logs" / f"guest-{stage}.log").read_text() == ""

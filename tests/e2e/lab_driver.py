"""Our driver against Debian's perftest on Soft-RoCE, taking turns within one boot."""
import json
from statistics import mean, stdev

import pytest

from loopback import run_script

ROUNDS = 10
CPUS = 5  # for three stages and two threads, which then poll as perftest does
NOISE_MAX = 0.5  # of the figure; on a machine that busy, agreement would mean nothing

WORKLOADS = {"write": 'message = "64KiB"; depth = 16;',
             "read": 'verb = "read"; message = "64KiB"; depth = 16;',
             "latency": 'verb = "read"; message = 64; depth = 1;'}
OURS = ('role = "e2e"; mtu = 4096; duration = "900ms";'
        'flows = ({{ {} workers = 1; ack_timeout = 20; }});')
# ib_read_lat times a post to its completion, as we do. The other latency tests time a ping-pong.
# Bandwidth is measured on two CPUs, where our threads sleep: Soft-RoCE needs the real cores then.
SCRIPT = """
anytest=$1 port=18600
both() {
    name=$1 cpus=$2 port=$((port + 1))
    shift 2
    set -- taskset -c "$cpus" "$@" -d rxe0 -x 1 -m 4096 -u 20 -F -p $port
    "$@" >/dev/null &
    until grep -qi ":$(printf %04x $port) [0:]* 0A" /proc/net/tcp; do
        kill -0 $! || exit
        sleep 0.2
    done
    "$@" 127.0.0.1 >"$name$round.txt" || exit
    wait $!
    taskset -c "$cpus" "$anytest" run "./$name.cfg" --testbed ./testbed.cfg -o "$name$round" || exit
}
for round in $(seq 0 $((rounds - 1))); do
    both write 0,1 ib_write_bw -s 65536 -t 16 -Q 1 -N -n 1000
    both read 0,1 ib_read_bw -s 65536 -t 16 -o 16 -Q 1 -N -n 1000
    both latency "0-$(($(nproc) - 1))" ib_read_lat -s 64 -n 10000
done
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return run_script(tmp_path_factory.mktemp("driver"), f"rounds={ROUNDS}{SCRIPT}",
                      {name: OURS.format(keys) for name, keys in WORKLOADS.items()}, CPUS)


def theirs(folder, name, round_):
    """Bits a second, or the median in ns."""
    lines = (folder / f"{name}{round_}.txt").read_text().splitlines()
    row = lines[next(n for n, line in enumerate(lines) if "#bytes" in line) + 1].split()
    return float(row[4]) * 1000 if name == "latency" else float(row[3]) * 8 * 2**20


def ours(folder, name, round_):
    [team] = json.loads((folder / f"{name}{round_}/result.json").read_text())["observed"]["layers"]
    return team["post"]["p50"] + team["completion"]["p50"] if name == "latency" else team["goodput"]


@pytest.mark.parametrize("name", ["write", "read", "latency"])
def test_the_driver_agrees_with_perftest(folder, name):
    a, b = ([tool(folder, name, n) for n in range(ROUNDS)] for tool in (ours, theirs))
    noise = 3 * ((stdev(a) ** 2 + stdev(b) ** 2) / ROUNDS) ** 0.5  # of the means' difference
    print(f"{name}: ours {mean(a):.4g} (sd {stdev(a):.2g}), perftest {mean(b):.4g} "
          f"(sd {stdev(b):.2g}), noise {noise / mean(b):.0%}")
    assert noise < NOISE_MAX * mean(b), "the machine is too busy to tell"
    assert abs(mean(a) - mean(b)) <= noise

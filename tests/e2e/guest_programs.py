"""Debian's RDMA programs under `anytest trace`, client and server both in the lab's guest."""
import json

from harness import anytest
from loopback import run_script
from traced import APPLICATION

# `pair NAME PORT SERVER CLIENT` traces both into one folder. For rdma_cm, PORT is "cm".
PRELUDE = f"""
anytest=$1 application={APPLICATION}
export UCX_TLS=rc_verbs,ud_verbs UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1
export UCX_UD_VERBS_ETH_DGID_CHECK=n
pair() {{
    "$anytest" trace -o "$1" -- $3 >"$1-server.txt" &
    until [ "$2" = cm ] || grep -qi ":$(printf %04x "$2") [0:]* 0A" /proc/net/tcp; do
        kill -0 $! || exit
        sleep 0.2
    done
    until [ "$2" != cm ] || rdma resource show cm_id | grep -q LISTEN; do
        kill -0 $! || exit
        sleep 0.2
    done
    "$anytest" trace -o "$1" -- $4 >"$1.txt" && wait $! || exit
}}
perftest() {{
    name=$1 port=$((${{port:-18600}} + 1))
    shift
    pair "$name" $port "$* -d rxe0 -x 1 -F -u 20 -p $port" \\
        "$* -d rxe0 -x 1 -F -u 20 -p $port 127.0.0.1"
}}
"""


def in_one_boot(folder, script, cpus=1):
    return run_script(folder, PRELUDE + script, {}, cpus)


def traced(folder):
    """The result of a trace, whatever the guest's noise makes of its verdict."""
    return json.loads(anytest("analyze", folder, "--json").stdout)

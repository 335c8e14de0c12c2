"""Several users on one machine. It takes root, or sudo, to be them; /tmp is a private one."""
import os
import subprocess

import pytest

from harness import BIN, ROOT, TIMEOUT

# $1 and $2 are the programs and conf/, which may lie in /tmp or be closed to other users.
MACHINE = r"""
exec 3<"$1" 4<"$2"
for at in $(findmnt -nt hugetlbfs -o TARGET); do umount -l "$at"; done
mount -t tmpfs -o mode=1777 shared /tmp
mkdir -p /tmp/tree/build/bin /tmp/tree/conf /tmp/huge
cp -r /dev/fd/3/. /tmp/tree/build/bin
cp -r /dev/fd/4/. /tmp/tree/conf
chmod -R a+rX /tmp/tree
mount -t hugetlbfs -o pagesize=2M,mode=1777 shared /tmp/huge
cd /tmp
as() {
    user=$1 && shift
    setpriv --reuid "$user" --regid "$user" --clear-groups \
        env -i PATH="/tmp/tree/build/bin:$PATH" "$@"
}
RUN="anytest run np/cnp-line-rate --name same --set tester.mode=processes"
BRIEF="$RUN --set duration=1ms"
"""


def on_a_shared_machine(script):
    root = ["sudo", "-n"] if os.geteuid() else []
    done = subprocess.run([*root, "unshare", "--mount", "--pid", "--fork", "--kill-child",
                           "--mount-proc", "sh", "-exc", MACHINE + script, "sh", BIN,
                           ROOT / "conf"], capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stdout + done.stderr


def test_users_run_pipelines_of_one_name_side_by_side_and_see_only_their_own():
    on_a_shared_machine("""
        as 61001 $RUN --testbed null --set duration=1h --set flows.rate=1Mbps -o first &
        until as 61001 anytest stage list --name same | grep -c ready | grep -x 4; do
            kill -0 $!; sleep 0.1
        done
        pages=$(find huge -type f -user 61001)
        as 61002 anytest stage list --name same 2>&1 | grep 'no pipeline named same'
        as 61002 $BRIEF -o second
        as 0 RUNTIME_DIRECTORY=/tmp $BRIEF -o third
        [ "$pages" ]
        [ "$(find huge -type f)" = "$pages" ]
        as 61001 anytest stats --name same
        [ ! -e /tmp/dpdk ]""")


@pytest.mark.parametrize("setting", ["", "RUNTIME_DIRECTORY=/tmp", "XDG_RUNTIME_DIR=/tmp/theirs"])
def test_what_another_user_has_put_in_the_way_is_passed_over_and_not_touched(setting):
    on_a_shared_machine(f"""
        as 61002 mkdir -m 700 precious
        as 61001 sh -ec '
            mkdir -m 777 theirs dpdk anytest-61002 huge/anytest-61002
            ln -s /tmp/precious anytest-61002_1
            touch anytest-61002_2 huge/anytest-samemap_0
            chmod 666 huge/anytest-samemap_0'
        list() {{ find theirs dpdk precious anytest-61002 huge/anytest-61002 huge/*map_0 -ls; }}
        before=$(list)
        as 61002 {setting} $BRIEF -o first
        as 61002 {setting} $BRIEF --set tester.mode=solo -o second
        [ "$(list)" = "$before" ]
        [ "$(find anytest-* huge/* -user 61002 | xargs)" = \\
            "anytest-61002_3 anytest-61002_3/dpdk huge/anytest-61002_1" ]""")

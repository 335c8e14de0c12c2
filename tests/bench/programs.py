"""Times a whole program, its start-up included."""
import os
import subprocess
import sys
import tempfile
from typing import List


def cpu_seconds(command: List[object]) -> float:
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL,
                                   stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"bench: {command[0]} ended with status {process.returncode}\n{errors.read()}")
    return usage.ru_utime + usage.ru_stime

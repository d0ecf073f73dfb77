"""Time and peak memory of one run of the command."""

import subprocess
import sys
import time

# A child's peak starts at the size of its parent, so a small process launches the command.
_LAUNCHER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run_command(*words):
    """Seconds and gigabytes."""
    return _measured("-m", "respmotion", *map(str, words))


def run_python(code, python=sys.executable):
    return _measured("-c", code, python=python)


def _measured(*words, python=sys.executable):
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", _LAUNCHER, python, *words])
    return time.perf_counter() - start, int(peak) / (2**30 if sys.platform == "darwin" else 2**20)


def verdict(name, value, target, unit):
    print(
        f"{name:48} {value:8.2f} {unit:3} target {target:g}: {'met' if value <= target else 'MISSED'}",
        flush=True,
    )

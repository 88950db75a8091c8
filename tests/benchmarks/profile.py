"""The Python profile beside py-spy's: how far each is from the handlers' own stopwatches."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks._measure import show
from tests.support.profiles import PROFILED, run_profiled, time_by_function, worst_error

SECONDS = 10
RUNS = 3
PY_SPY = [Path(sys.executable).with_name("py-spy"), "record", "--nonblocking", "--idle", "--format", "raw"]


def error_of(truth, times):
    """Among the handlers, since py-spy does not know what is busy time."""
    return worst_error(truth, times, sum(times[name] for name in truth))


def looptops_error(*program):
    truth, profiles = run_profiled([sys.executable, *program, SECONDS])
    return error_of(truth, time_by_function(profiles))


def py_spys_error(folder):
    output = Path(folder, "stacks")
    with subprocess.Popen([sys.executable, PROFILED, "asyncio", "main", str(SECONDS)], stdout=subprocess.PIPE) as app:
        time.sleep(0.3)
        subprocess.run([*PY_SPY, "--output", output, "--pid", str(app.pid)], capture_output=True, check=False)
        truth = json.loads(app.stdout.read())
    times = Counter()
    for line in output.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        times.update({frame.partition(" ")[0]: int(count) for frame in stack.split(";")})
    return error_of(truth, times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, measure in {
            "on the main thread": lambda: looptops_error(PROFILED, "asyncio", "main"),
            "on another thread": lambda: looptops_error(PROFILED, "asyncio", "thread"),
            "a cycle of exactly 10 ms": lambda: looptops_error(PROFILED.with_name("paced.py")),
            "py-spy": lambda: py_spys_error(folder),
        }.items():
            show(f"{name}: worst error", [measure() for _ in range(RUNS)], "pts")

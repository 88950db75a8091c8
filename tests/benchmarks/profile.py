"""The Python profile beside py-spy's: how far each is from the handlers' own stopwatches, and what it costs.

The cost is measured as in throughput.py, against an agent at `--detail off`. Routes and waits are left out of it.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from looptop.control.environment import with_agent
from looptop_agent.settings import AgentSettings
from tests.benchmarks._measure import cpu_seconds
from tests.benchmarks._servers import SERVERS, Server, follow
from tests.benchmarks.throughput import take_turns
from tests.support.profiles import PROFILED, run_profiled, time_by_function, worst_error

SECONDS = 10
RUNS = 3
SETS = int(os.environ.get("SETS", 4))
ROUNDS = 40
PY_SPY = [Path(sys.executable).with_name("py-spy"), "record", "--nonblocking", "--idle", "--format", "raw"]
SERVE = """
import runpy, sys
from looptop_agent.probes.detail import FEATURES
from looptop_agent.probes.profile import linux
del FEATURES["routes"], FEATURES["waits"]
if sys.argv.pop(1) == "thread sampler":
    linux.has_safe_cpu_timers = lambda: False
runpy.run_path(sys.argv.pop(1))
"""
LEVELS = {"off": "off", "noise": "off", "CPU timer": "full", "thread sampler": "full", "py-spy": "off"}


def error_of(truth, times):
    """Among the handlers, since py-spy does not know what is busy time."""
    return worst_error(truth, times, sum(times[name] for name in truth))


def looptops_error(runtime, place):
    truth, profiles = run_profiled([sys.executable, PROFILED, runtime, place, SECONDS])
    return error_of(truth, time_by_function(profiles))


def in_several_runs(measure, *arguments):
    return "/".join(f"{error:.1f}" for error in sorted(measure(*arguments) for _ in range(RUNS)))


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


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def measure_set(folder):
    """Requests for each second of the server's CPU, by variant, and py-spy's own share of a core."""
    cores, servers = sorted(os.sched_getaffinity(0)), {}
    with ExitStack() as stack:
        for name, level in LEVELS.items():
            command = [sys.executable, "-c", SERVE, name, SERVERS / "server.py", "fastapi"]
            app = stack.enter_context(
                running(["taskset", "--cpu-list", str(cores[-1]), *command], env=with_agent(AgentSettings()))
            )
            servers[name] = Server(app.pid, int(app.stdout.readline()))
            follow(app.pid, level)
        command = [*PY_SPY, "--output", Path(folder, "stacks"), "--pid", str(servers["py-spy"].pid)]
        spy = stack.enter_context(running(command, stderr=subprocess.DEVNULL))
        take_turns(servers.values(), cores[0], 5)
        began, spent = time.monotonic(), cpu_seconds(spy.pid)
        rates = dict(zip(servers, take_turns(servers.values(), cores[0], ROUNDS), strict=True))
        return rates, (cpu_seconds(spy.pid) - spent) / (time.monotonic() - began)


def main():
    with tempfile.TemporaryDirectory() as folder:
        errors = {
            "CPU timer": in_several_runs(looptops_error, "asyncio", "main"),
            "thread sampler": in_several_runs(looptops_error, "asyncio", "thread"),
            "py-spy": in_several_runs(py_spys_error, folder),
            "noise": "",
        }
        sets = [measure_set(folder) for _ in range(SETS)]
    print(f"{'':<16}{'worst share, points':<22}FastAPI's throughput lost, ± standard error of {SETS} sets")
    for name, error in errors.items():
        lost = [1 - rates[name] / rates["off"] for rates, _ in sets]
        print(f"{name:<16}{error:<22}{statistics.mean(lost):.1%} ± {statistics.stdev(lost) / SETS**0.5:.1%}")
    print(f"py-spy's own process also used {statistics.mean(share for _, share in sets):.1%} of a core")

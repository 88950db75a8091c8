"""What looptop and its peers cost a server that does next to nothing, at 500 requests a second and at full load.

A server with the tool and its twin without run at once, on one core with the load and the tool's own process. The
figure is the ratio of their CPU for a request, which holds still while the host's speed swings. No two processes are
compiled or laid out alike, so it is taken for several sets of fresh ones. The tool `none` shows the noise that is left.

CASES=aiohttp,fastify and TOOLS=none,looptop choose what is run, and SETS=4 how often. NODE names another Node.js.
IDLE=15 leaves the servers without a request for that many seconds first: V8 then collects, and may stay slower.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks._load import Client, at_rate, in_turns
from tests.benchmarks._measure import cpu_seconds
from tests.benchmarks._servers import COMMANDS, Server
from tests.support.processes import LOOPTOP

RATE = 500
CASES = {"aiohttp": "python", "fastapi": "python", "fastify": "node", "express": "node"}
LEVELS = {"looptop": "auto", "looptop-off": "off", "looptop-full": "full"}
PEERS = {"python": ["opentelemetry", "py-spy"], "node": ["opentelemetry", "monitorEventLoopDelay", "cpu-prof"]}
WARM_UP_S = {"python": 2, "node": 7}  # of both twins together; V8 goes on compiling for seconds
SETTLE_S = 2.5  # for an agent to notice a new rate
MEASURE_S = 6
IDLE_S = 15
# asyncio allocates 256 KB for each read. Whether glibc maps it anew each time depends on what was freed before.
SAME_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**22), "MALLOC_TRIM_THRESHOLD_": str(2**24)}


class Cost(NamedTuple):
    """Of one load, in one set."""

    with_tool: float  # seconds of CPU for a request
    without: float
    own_share: float  # of a core, in the tool's own process


def command_for(case, tool, output):
    """Returns the command, and whether it starts the server from a process of the tool's own."""
    interpreter, script = COMMANDS[CASES[case]]
    server = [interpreter, script, case]
    if tool in LEVELS:
        return [*LOOPTOP, "run", "--headless", "--detail", LEVELS[tool], "--report", output, "--", *server], True
    if tool == "py-spy":
        spy = Path(sys.executable).with_name("py-spy")
        return [spy, "record", "--nonblocking", "--format", "raw", "--output", output, "--", *server], True
    if tool == "cpu-prof":
        flags = ["--cpu-prof", f"--cpu-prof-dir={output.parent}", f"--cpu-prof-name={output.name}"]
        return [interpreter, *flags, script, case], False
    return server if tool == "none" else [*server, tool], False


def check_it_worked(tool, output):
    """A tool that did not start would cost nothing. A server checks the peers that run inside it."""
    if tool in LEVELS:
        (loop,) = (report := json.loads(output.read_text()))["loops"]
        assert loop["heartbeats"]["seen"], loop
        if LEVELS[tool] != "off":
            assert loop["routes"][0]["requests"], loop
            assert not report["unmeasured"], report["unmeasured"]
    elif tool in ("py-spy", "cpu-prof"):
        assert output.stat().st_size


@contextmanager
def running(case, tool):
    """Yields the server, and the pid of the tool's own process if it has one."""
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "errors"), "w+") as errors:
        command, has_process = command_for(case, tool, output := Path(folder, "output.json"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors, "text": True}
        with subprocess.Popen(command, env=os.environ | SAME_MALLOC, **pipes) as process:
            # py-spy prints lines of its own.
            told = next((line for line in process.stdout if line[:1].isdigit()), None)
            if told:
                yield Server(*map(int, told.split())), process.pid if has_process else None
            process.communicate()  # the server ends with its input
        if not told or (process.returncode and tool != "py-spy"):  # py-spy's status depends on a race with the end
            sys.exit(f"{case} failed with {tool}:\n{Path(errors.name).read_text()}")
        check_it_worked(tool, output)


def measure_set(case, tool, idle_s):
    """The cost at RATE, and at full load."""
    with ExitStack() as stack:
        tools = [tool, "none"]
        started = {at: stack.enter_context(running(case, tools[at])) for at in random.sample(range(2), 2)}
        time.sleep(idle_s)
        clients = [stack.enter_context(Client(started[at][0])) for at in range(2)]
        own_pid = started[0][1]

        def measure(load):
            load(SETTLE_S)
            began, own = time.monotonic(), own_pid and cpu_seconds(own_pid)
            cpu = load(MEASURE_S)
            return Cost(*cpu, (cpu_seconds(own_pid) - own) / (time.monotonic() - began) if own_pid else 0)

        def paced(seconds):
            cpu, rate = at_rate(clients, seconds, RATE)
            if rate < RATE * 0.95:
                print(f"  (the core is too busy: it kept up only {rate:.0f} requests a second)", flush=True)
            return cpu

        in_turns(clients, WARM_UP_S[CASES[case]])
        return measure(paced), measure(lambda seconds: in_turns(clients, seconds, busiest=clients[0]))


def mean_percent(shares, sign="+"):
    error = f" ± {statistics.stdev(shares) / len(shares) ** 0.5 * 100:.1f}" if len(shares) > 1 else ""
    return f"{statistics.mean(shares):{sign}.1%}{error}"


def columns(costs):
    """CPU for a request without the tool, what the tool adds to that, and the share of a core of its own process."""
    own = [each.own_share for each in costs]
    return [
        f"{statistics.mean(each.without for each in costs) * 1e6:.0f} µs",
        mean_percent([each.with_tool / each.without - 1 for each in costs]),
        mean_percent(own, sign="") if any(own) else "",
    ]


def show_row(name, cells):
    print(f"{name:<42}{''.join(f'{cell:>15}' for cell in cells)}", flush=True)


def chosen(variable, default, known):
    names = os.environ[variable].split(",") if variable in os.environ else default
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"{variable} has {unknown[0]!r}. Choose from: {', '.join(known)}.")
    return names


def plan():
    """Each case, tool and idle time. Unless IDLE says otherwise, looptop at its default also gets a run that idles."""
    peers = list(dict.fromkeys(peer for each in PEERS.values() for peer in each))
    tools = chosen("TOOLS", ["none", "looptop", *peers], ["none", *LEVELS, *peers])
    for case in chosen("CASES", CASES, CASES):
        for tool in (each for each in tools if each not in peers or each in PEERS[CASES[case]]):
            usual = [0, IDLE_S] if tool == "looptop" else [0]
            for idle_s in [float(os.environ["IDLE"])] if "IDLE" in os.environ else usual:
                yield case, tool, idle_s


def main():
    runs, sets, cores = list(plan()), int(os.environ.get("SETS", 4)), os.sched_getaffinity(0)
    print(f"Means of {sets} sets, ± their standard error. Own is the tool's own process, as a share of a core.")
    print(f"{'':<42}{f'At {RATE} requests a second':^60}{'At full load':^45}")
    show_row("", ["of a core", *["a request", "added", "own"] * 2])
    os.sched_setaffinity(0, {max(cores)})
    try:
        for case, tool, idle_s in runs:
            paced, full = zip(*(measure_set(case, tool, idle_s) for _ in range(sets)), strict=True)
            of_a_core = mean_percent([(each.with_tool - each.without) * RATE for each in paced])
            idled = f", idle {idle_s:g} s" if idle_s else ""
            show_row(f"{case}, {tool}{idled}", [of_a_core, *columns(paced), *columns(full)])
    finally:  # for the benchmarks that follow
        os.sched_setaffinity(0, cores)
        os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))

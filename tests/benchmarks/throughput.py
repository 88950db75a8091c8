"""Throughput that real servers lose under wrk, with looptop's agent at each level of `--detail`.

A variant and its bare twin run at once, confined to one core, and each has a wrk on another. The wrks take turns of 40
ms, so both meet the same noise. With more than two, an agent would see too low a rate of requests, and would follow
them all. A variant's throughput is its requests for each second of CPU that its whole process used in its turns: the
agent's threads are charged to it, and other programs on the core are not. No two processes are laid out or compiled
alike, so this is done with several sets of fresh ones.

CASES=express,aiohttp chooses cases, SETS=12 takes more sets, TOOLS=looptop chooses variants, and PEERS=1 adds the other
tools, which are slow.
"""

import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import psutil

from tests.benchmarks._measure import cpu_seconds
from tests.benchmarks._servers import BARE, FULL, OFF, WATCHED, install_peers, serving

CASES = {
    "aiohttp": ("python", "aiohttp"),
    "fastapi": ("python", "fastapi"),
    "python-callbacks": ("python", "callbacks"),
    "express": ("node", "express"),
    "fastify": ("node", "fastify"),
    "node-http": ("node", "http"),
    "node-callbacks": ("node", "callbacks"),
}
PEERS = {"python": ["debug mode", "aiocop", "pyleak"], "node": ["monitorEventLoopDelay", "blocked-at"]}
# V8 goes on compiling for seconds, and an agent takes two to find that requests are too many to follow.
WARM_UP_ROUNDS = {"python": 35, "node": 100}
ROUNDS = {"python": 40, "node": 100}
TURN_S = 0.04
CONNECTIONS = 16
# The heartbeat's CPU is counted while a server finishes its last requests, so that time is kept short.
DRAIN_POLL_S = 0.0003


class Load:
    """A wrk that runs only in its turns."""

    def __init__(self, server, wrk):
        self._server, self._wrk = psutil.Process(server.pid), wrk
        self._cpu_s = 0.0

    def take_turn(self):
        before = cpu_seconds(self._server.pid)
        self._wrk.send_signal(signal.SIGCONT)
        time.sleep(TURN_S)
        self._wrk.send_signal(signal.SIGSTOP)
        while self._server.status() == psutil.STATUS_RUNNING:
            time.sleep(DRAIN_POLL_S)
        self._cpu_s += cpu_seconds(self._server.pid) - before

    def finish(self):
        """Requests for each second of CPU. wrk takes a moment to notice that it is to end, and that is counted too."""
        before = cpu_seconds(self._server.pid)
        self._wrk.send_signal(signal.SIGINT)
        self._wrk.send_signal(signal.SIGCONT)
        while self._wrk.poll() is None:  # its main thread sleeps on unless that very thread gets the signal
            time.sleep(0.005)
            self._wrk.send_signal(signal.SIGINT)
        summary = self._wrk.stdout.read()
        self._cpu_s += cpu_seconds(self._server.pid) - before
        assert "Non-2xx" not in summary, summary
        return int(re.search(r"(\d+) requests in", summary)[1]) / self._cpu_s


@contextmanager
def loading(server, core):
    options = ["--threads", "1", "--connections", str(CONNECTIONS), "--duration", "5m", "--timeout", "1m"]
    command = ["taskset", "--cpu-list", str(core), "wrk", *options, f"http://127.0.0.1:{server.port}/"]
    wrk = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    wrk.send_signal(signal.SIGSTOP)  # before its first request
    with wrk:
        try:
            yield Load(server, wrk)
        finally:
            wrk.kill()


def take_turns(servers, core, rounds):
    with ExitStack() as stack:
        loads = [stack.enter_context(loading(server, core)) for server in servers]
        for _ in range(rounds):
            for load in random.sample(loads, len(loads)):
                load.take_turn()
        return [load.finish() for load in loads]


def measure_set(language, app, tools):
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        order = random.sample(range(len(tools)), len(tools))  # so that none is always started or finished first
        servers = [stack.enter_context(serving(language, app, tools[at], cores[-1])) for at in order]
        take_turns(servers, cores[0], WARM_UP_ROUNDS[language])
        return [rate for _, rate in sorted(zip(order, take_turns(servers, cores[0], ROUNDS[language]), strict=True))]


def compare(case, sets, with_peers):
    language, app = CASES[case]
    tools = [BARE, WATCHED, FULL, OFF, *(PEERS[language] if with_peers else [])]
    tools = os.environ["TOOLS"].split(",") if "TOOLS" in os.environ else tools
    pairs = {tool: [measure_set(language, app, [BARE, tool]) for _ in range(sets)] for tool in tools}
    bare = [rate for rates in pairs.values() for rate, _ in rates]
    print(
        f"{case}: {statistics.mean(bare):,.0f} requests for each second of CPU. Lost, ± standard error of {sets} sets:"
    )
    for tool, rates in pairs.items():
        lost = [1 - rate / baseline for baseline, rate in rates]
        print(f"  {tool:<24}{statistics.mean(lost):>7.1%} ± {statistics.stdev(lost) / sets**0.5:.1%}", flush=True)


def main():
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk. On Debian: apt-get install wrk.")
    with_peers = bool(os.environ.get("PEERS"))
    if with_peers:
        install_peers()
    for case in os.environ.get("CASES", ",".join(CASES)).split(","):
        compare(case, int(os.environ.get("SETS", 6)), with_peers)

"""How often `looptop diff` calls two runs of one server the same, and how often it catches each of five regressions.

The server has a route that awaits, one that computes, and two jobs that stall it: one waits, and one computes. Each
of those varies by a fifth, and requests come at random. Every unchanged run is compared with every other run, so the
pairs are not independent: the number of runs is the better guide to how far a rate can be trusted.

There are RUNS=8 unchanged runs, and half as many of each regression. Each lasts LENGTH=12 seconds, give or take a
fifth. HOGS=2 puts up to that many processes that burn CPU beside each. CASES=python,node chooses servers. REPORTS names
a folder that keeps the reports, and whose earlier ones are used again.
"""

import asyncio
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from itertools import combinations, product
from pathlib import Path
from statistics import median

import aiohttp

from looptop.model.diff.verdict import compare_runs
from looptop.outputs.json_report import parse_report
from tests.benchmarks._servers import SERVERS
from tests.support.processes import LOOPTOP

COMMANDS = {"python": [sys.executable, SERVERS / "shop.py"], "node": ["node", SERVERS / "shop.js"]}
RATES = {"/feed": 10, "/rank": 15}  # requests a second
UNCHANGED = {"await_ms": 200, "work": 1, "block_ms": 100, "job": 1}
REGRESSIONS = {
    "a doubled latency": {"await_ms": 400},
    "an await 1.5 times as long": {"await_ms": 300},
    "a blocking wait 1.5 times as long": {"block_ms": 150},
    "doubled CPU in all its work": {"work": 2, "job": 2},
    "doubled CPU in one route": {"work": 2},
}


@contextmanager
def hog():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


async def visit(port, seconds):
    async def ask(path):
        async with session.get(f"http://127.0.0.1:{port}{path}") as answer:
            assert answer.status == 200

    async def ask_at_random(path, rate):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    await asyncio.sleep(random.expovariate(rate))
                    group.create_task(ask(path))

    async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as group:
        for each in RATES.items():
            group.create_task(ask_at_random(*each))


def record(case, settings, path):
    if not path.exists():
        server = [*COMMANDS[case], *map(str, settings.values())]
        command = [*LOOPTOP, "run", "--headless", "--report", path, "--", *server]
        with ExitStack() as stack:
            for _ in range(random.randint(0, int(os.environ.get("HOGS", 0)))):
                stack.enter_context(hog())
            run = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
            stack.callback(run.terminate)
            seconds = float(os.environ.get("LENGTH", 12)) * random.uniform(0.8, 1.2)
            asyncio.run(visit(int(run.stdout.readline()), seconds))
    return parse_report(path.read_bytes())


def show_rate(name, diffs, wanted):
    right = sum(diff.verdict in wanted for diff in diffs)
    cpu = median(diff.after.cpu / diff.before.cpu for diff in diffs)
    rate = f"{' or '.join(wanted)} in {right} of {len(diffs)} pairs ({right / len(diffs):.0%})"
    print(f"  {name:<36}{rate:<44}the process used {cpu:.2f}× the CPU", flush=True)


def measure(case, folder, runs):
    plan = [("unchanged", number) for number in range(runs)] + list(product(REGRESSIONS, range(runs // 2)))
    reports = {name: [] for name, _ in plan}
    for name, number in random.sample(plan, len(plan)):  # so that a slow spell of the machine favours none
        path = folder / f"{case}, {name}, {number}.json"
        reports[name].append(record(case, UNCHANGED | REGRESSIONS.get(name, {}), path))
    print(f"{case}: {runs} unchanged runs, and {runs // 2} of each regression")
    waits = [(run.overall.cpu_wait_s or 0) / run.overall.loop_s for each in reports.values() for run in each]
    print(f"  it waited for a CPU for {min(waits):.0%} to {max(waits):.0%} of a run, typically {median(waits):.0%}")
    same = [compare_runs(*pair) for pair in combinations(reports["unchanged"], 2)]
    show_rate("one program", same, ["same"])
    for name in REGRESSIONS:
        diffs = [compare_runs(*pair) for pair in product(reports["unchanged"], reports[name])]
        show_rate(name, diffs, ["worse", "mixed"])
    for reason, times in Counter(reason for diff in same for reason in diff.reasons).most_common():
        print(f"  {times} falsely: {reason}")
    factors = {}
    for each in (each for diff in same for each in diff.could_see if each.factor):
        factors.setdefault(f"{each.figure} {each.subject or ''}", []).append(each.factor)
    for name, seen in sorted(factors.items()):
        print(f"  it could see {median(seen):.2f}× in {name}")


def main():
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(os.environ.get("REPORTS", temporary))).mkdir(parents=True, exist_ok=True)
        for case in os.environ.get("CASES", ",".join(COMMANDS)).split(","):
            measure(case, folder, int(os.environ.get("RUNS", 8)))

"""What looptop costs servers that have nothing to do.

All the servers of a group run at once, so they meet the same noise. An agent's figure is the difference from a twin
without it. PARTS=agents,headless,workers chooses groups.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from looptop.control.environment import with_agent
from looptop_agent.settings import AgentSettings
from tests.benchmarks._measure import cpu_seconds, show
from tests.benchmarks._servers import BARE, COMMANDS, serving
from tests.support.processes import LOOPTOP, wait_until, write_program

CASES = {"asyncio": ("python", "aiohttp"), "uvloop": ("python", "fastapi"), "Node.js": ("node", "express")}
TOOLS = {"timer": "a bare 10 ms timer", "unread": "agent with no reader"}
SETTLE_S = 30  # V8 is still compiling, and giving back the memory of start-up
SPANS = 5
SPAN_S = 4
WORKERS = 200
FORKING = """
    run(asyncio.sleep(0.1))  # so that each worker need not import the agent
    parent = os.getpid()
    for _ in range(int(sys.argv[1]) - 1):
        if os.fork() == 0:
            break
        time.sleep(0.04)
    async def main():
        while os.path.exists(sys.argv[2]):
            await asyncio.sleep(5)
        if os.getpid() != parent:
            os._exit(0)  # so many orderly exits at once would starve the rest
    run(main())
"""


def shares_of_a_core(pids):
    began, before = time.monotonic(), {key: cpu_seconds(pid) for key, pid in pids.items()}
    time.sleep(SPAN_S)
    return {key: (cpu_seconds(pid) - before[key]) / (time.monotonic() - began) * 100 for key, pid in pids.items()}


@contextmanager
def unread(language, app):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMANDS[language], app], env=with_agent(AgentSettings()), **pipes) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def agents():
    with ExitStack() as stack:
        pids = {
            (case, tool): stack.enter_context(unread(*app) if tool == "unread" else serving(*app, tool)).pid
            for case, app in CASES.items()
            for tool in (BARE, *TOOLS)
        }
        time.sleep(SETTLE_S)
        spans = [shares_of_a_core(pids) for _ in range(SPANS)]
        memory = {key: psutil.Process(pid).memory_info() for key, pid in pids.items()}
    for case in CASES:
        for tool, name in TOOLS.items():
            show(f"{case}, {name}: CPU", [span[case, tool] - span[case, BARE] for span in spans], "%", 2)
            resident = memory[case, tool].rss - memory[case, BARE].rss
            from_files = memory[case, tool].shared - memory[case, BARE].shared
            print(f"  {resident / 2**20:.1f} MB more resident, of which {from_files / 2**20:.1f} MB is shared code")


def watch_idle_workers(count, name):
    """Under a headless `looptop run`. The workers' CPU is nearly all their agents'."""
    with tempfile.TemporaryDirectory() as folder:
        report, going = Path(folder, "report.json"), Path(folder, "going")
        going.touch()
        command = [sys.executable, write_program(folder, FORKING), str(count), going]
        began = time.monotonic()
        with subprocess.Popen([*LOOPTOP, "run", "--report", report, "--", *command], stderr=subprocess.DEVNULL) as run:
            try:
                wait_until(lambda: len(psutil.Process(run.pid).children(recursive=True)) >= count, timeout=120)
                time.sleep(2 * SPAN_S)
                pids = {each.pid: each.pid for each in psutil.Process(run.pid).children(recursive=True)}
                settled_s = time.monotonic() - began
                spans = [shares_of_a_core(pids | {"looptop": run.pid}) for _ in range(SPANS - 2)]
            finally:
                going.unlink()
        loops = json.loads(report.read_text())["loops"]
    show(f"{name}: looptop's CPU", [span["looptop"] for span in spans], "%", 2)
    show(f"{name}: with the workers' own", [sum(span.values()) for span in spans], "%", 2)
    stalls = [stall for loop in loops for stall in loop["stalls"]]
    late = Counter(stall["cause"] for stall in stalls if stall["start_s"] >= settled_s - 1)
    print(f"  loops reported: {len(loops)}; stalls: {len(stalls)}, and once all had started: {dict(late) or 'none'}")


def main():
    parts = {
        "agents": agents,
        "headless": lambda: watch_idle_workers(1, "headless, one idle loop"),
        "workers": lambda: watch_idle_workers(WORKERS, f"{WORKERS} idle workers"),
    }
    for part in os.environ.get("PARTS", ",".join(parts)).split(","):
        parts[part]()

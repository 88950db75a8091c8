"""What an agent costs a server that has nothing to do, beside a bare 10 ms timer, which is the heartbeat's floor.

All the servers run at once, so they meet the same noise, and each figure is the difference from the one without.
"""

import time
from contextlib import ExitStack

import psutil

from tests.benchmarks._measure import cpu_seconds, show
from tests.benchmarks._servers import BARE, WATCHED, serving

CASES = {"asyncio": ("python", "aiohttp"), "uvloop": ("python", "fastapi"), "Node.js": ("node", "express")}
TOOLS = {"timer": "a bare 10 ms timer", WATCHED: "agent"}
SETTLE_S = 30  # V8 is still compiling, and giving back the memory of start-up
SPANS = 6
SPAN_S = 5


def shares_of_a_core(pids):
    began, before = time.monotonic(), {key: cpu_seconds(pid) for key, pid in pids.items()}
    time.sleep(SPAN_S)
    return {key: (cpu_seconds(pid) - before[key]) / (time.monotonic() - began) * 100 for key, pid in pids.items()}


def main():
    with ExitStack() as stack:
        pids = {
            (case, tool): stack.enter_context(serving(*CASES[case], tool)).pid
            for case in CASES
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

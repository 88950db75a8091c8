"""The dashboard at 120×40 with 64 idle processes, each with a loop."""

import sys
import tempfile

from tests.benchmarks._measure import percent_of_a_core, show
from tests.benchmarks.dashboard import key_answers
from tests.support.processes import LOOPTOP, write_program
from tests.support.terminal import Terminal

WORKERS = """
    import uvloop
    for _ in range(63):
        if os.fork() == 0:
            break
    run(asyncio.sleep(300))
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        command = [*LOOPTOP, "run", "--", sys.executable, write_program(folder, WORKERS, "uvloop")]
        with Terminal(command, env={"TMPDIR": folder}) as terminal:
            terminal.expect("/64", timeout=90)
            terminal.watch_for(10)
            for tab in ("Live", "Processes"):
                terminal.type(terminal.text.partition(f" {tab}")[0][-1])
                terminal.watch_for(1)
                cpu = [percent_of_a_core(terminal.process.pid, lambda: terminal.watch_for(4)) for _ in range(5)]
                show(f"64 loops, {tab} tab: dashboard CPU", cpu, "%")
                show(f"64 loops, {tab} tab: key answered", list(key_answers(terminal, rounds=10)), "ms")

"""How long the dashboard takes to appear in a pseudo-terminal of 120×40. A busy machine changes its CPU time least."""

import compileall
import sys
import tempfile
from pathlib import Path

import looptop
from tests.benchmarks._measure import cpu_seconds, show
from tests.support.processes import LOOPTOP, write_program
from tests.support.terminal import Terminal

RUNS = 9


def first_frame(command, **environment):
    """Milliseconds until the key bar, which is drawn last, and looptop's milliseconds of CPU until then."""
    with Terminal(command, env=environment) as terminal:
        arrived = None
        while b"Quit" not in terminal.raw:
            assert terminal.process.poll() is None, terminal.text
            used_s = cpu_seconds(terminal.process.pid)  # now, since emulating the terminal takes a while
            arrived = terminal.read(timeout=0.005)
        return (arrived - terminal.started) * 1000, used_s * 1000


def main():
    compileall.compile_dir(Path(looptop.__file__).parents[1], quiet=1)  # as an install does
    with tempfile.TemporaryDirectory() as folder:
        program = write_program(folder, "run(asyncio.sleep(60))")
        for arguments in (["demo"], ["run", "--", sys.executable, program]):
            waits, cpu = zip(*(first_frame([*LOOPTOP, *arguments], TMPDIR=folder) for _ in range(RUNS)), strict=True)
            show(f"first frame of {arguments[0]}", waits, "ms", 0)
            show("  looptop's CPU time until then", cpu, "ms", 0)

"""The real dashboard in a pseudo-terminal of 120×40, timed by when its bytes arrive."""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks._measure import percent_of_a_core, show
from tests.support.processes import LOOPTOP, write_program
from tests.support.terminal import Terminal

STALLER = """
    import ctypes, signal
    def stall(hold):
        open(sys.argv[1], "w").write(str(time.monotonic()))
        hold(800_000)
    async def main():
        open(sys.argv[1], "w").write(str(os.getpid()))
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, stall, ctypes.CDLL(None).usleep)
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, stall, ctypes.PyDLL(None).usleep)
        await asyncio.sleep(600)
    run(main())
"""


def key_answers(terminal, rounds=20):
    for _ in range(rounds):
        for present in (True, False):
            terminal.watch_for(0.13)
            pressed = time.monotonic()
            terminal.type(" ")
            yield (terminal.expect("PAUSED", present=present) - pressed) * 1000


def stall_delays(terminal, pid, note, number):
    for attempt in range(8):
        terminal.watch_for(0.3 + attempt * 0.013)
        os.kill(pid, number)
        yield (terminal.expect("BLOCKED") - float(note.read_text())) * 1000
        terminal.expect("BLOCKED", present=False)


def play(terminal):
    for key in "bcw":
        terminal.type(key)
        terminal.watch_for(3)


def main():
    with Terminal([*LOOPTOP, "demo"]) as terminal:
        pid = terminal.process.pid
        terminal.watch_for(60)  # until the timeline is full
        show("dashboard CPU, idle loop", [percent_of_a_core(pid, lambda: terminal.watch_for(4)) for _ in range(3)], "%")
        show(
            "dashboard CPU, during b, c and w", [percent_of_a_core(pid, lambda: play(terminal)) for _ in range(5)], "%"
        )
        show("key answered", list(key_answers(terminal)), "ms")
        show("dashboard memory", [psutil.Process(pid).memory_info().rss / 2**20], "MB")
    with tempfile.TemporaryDirectory() as folder:
        note = Path(folder, "note")
        command = [*LOOPTOP, "run", "--", sys.executable, write_program(folder, STALLER), note]
        with Terminal(command, env={"TMPDIR": folder}) as terminal:
            terminal.expect("♥")
            terminal.watch_for(1)
            pid = int(note.read_text())
            show("stall on screen", list(stall_delays(terminal, pid, note, signal.SIGUSR1)), "ms", 0)
            show("stall on screen, GIL held", list(stall_delays(terminal, pid, note, signal.SIGUSR2)), "ms", 0)

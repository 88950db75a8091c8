"""Somebody who hits keys at random in the real demo, under load."""

import random
import time

import psutil

from looptop.ui.lab.steps import STEPS
from tests.support.processes import LOOPTOP, is_gone, wait_until
from tests.support.terminal import Terminal

_ESCAPE = "\x1b"
_SPECIAL = [
    "\r",
    "\t",
    "\x10",
    _ESCAPE,
    *(f"{_ESCAPE}[{code}" for code in ("A", "B", "B", "B", "C", "D", "5~", "6~", "H", "F")),
]
_KEYS = [*"bcwsssaal+-eo[].rR tzhnpgjk/?123456f", *_SPECIAL]


def hit_keys(seconds, seed, *flags):
    """Then it checks that the demo still works, quits cleanly and leaves no process. Gives what it counted."""
    chance, family, keys = random.Random(seed), set(), 0
    with Terminal([*LOOPTOP, "demo", "--load", "200", *flags]) as terminal:
        terminal.expect("Quit")
        dashboard, deadline = psutil.Process(terminal.process.pid), time.monotonic() + seconds
        while time.monotonic() < deadline:
            terminal.type(chance.choice(_KEYS))
            terminal.watch_for(chance.choice((0.01, 0.05, 0.2)))
            assert terminal.process.poll() is None, terminal.text
            family.update(dashboard.children(recursive=True))
            keys += 1
        # Out of any dialog and off any step of the tour, then a fresh server and a clean table.
        for key in [_ESCAPE] * 3 + [f"{_ESCAPE}[6~"] * len(STEPS) * ("--tour" in flags) + ["1", "R"]:
            terminal.type(key)
            terminal.watch_for(0.4)
        for _ in range(20):
            terminal.type("r")
            terminal.watch_for(0.5)
            terminal.type("w")
            terminal.watch_for(1)
            if "worker" in terminal.text.partition("max lag")[2]:
                break
        else:
            raise AssertionError(f"no run would start:\n{terminal.text}")
        family.update(dashboard.children(recursive=True))
        terminal.type("q")
        assert terminal.wait_for_exit() == 0, terminal.text
        assert b"Traceback" not in terminal.raw
        wait_until(lambda: all(map(is_gone, family)))
    return keys, len(family)

"""Signals that reach looptop: noted for the main loop, or passed on to a command exactly once."""

import os
import signal
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
RELAYED = (*STOPPING, signal.SIGUSR1, signal.SIGUSR2)

_WITNESS_WAIT_S = 0.1


class Signals:
    """While it is entered, these signals are queued instead of ending looptop."""

    def __init__(self, numbers: tuple[signal.Signals, ...] = STOPPING) -> None:
        self.received: deque[int] = deque()
        # What is ignored, as under nohup, must stay ignored: the command inherits that.
        self._numbers = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
        self._previous: list[Any] = []

    def __enter__(self) -> Self:
        self._previous = [signal.signal(each, lambda number, _: self.received.append(number)) for each in self._numbers]
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in zip(self._numbers, self._previous, strict=True):
            signal.signal(number, handler)


class Relay:
    """Passes signals on to a command that shares looptop's process group, and so its terminal.

    A signal to the whole group, such as Ctrl+C, has reached the command already, and nothing in a signal says
    where it was aimed. So an idle shell, the witness, is kept in the group: if it died too, the group was signalled.
    """

    def __init__(self, command: subprocess.Popen[bytes], before_sending: Callable[[], None]) -> None:
        self._command, self._before_sending = command, before_sending
        self._witness = _start_witness()

    def pass_on(self, number: int) -> None:
        reached_group = False
        with suppress(subprocess.TimeoutExpired):
            reached_group = self._witness.wait(_WITNESS_WAIT_S) == -number
            self.close()
            self._witness = _start_witness()
        with suppress(ProcessLookupError):
            if not reached_group or os.getpgid(self._command.pid) != os.getpgrp():
                self._before_sending()
                self._command.send_signal(number)

    def close(self) -> None:
        self._witness.kill()
        self._witness.communicate()


def _start_witness() -> subprocess.Popen[bytes]:
    """It ends by itself when looptop does. SIGQUIT must not leave a core file."""
    quiet = subprocess.DEVNULL
    return subprocess.Popen(["/bin/sh", "-c", "ulimit -c 0; read _"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)

"""Signals that reach looptop: noted for the main loop, or passed on to a command exactly once."""

import os
import select
import signal
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Self

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
RELAYED = (*STOPPING, signal.SIGUSR1, signal.SIGUSR2)

_WITNESS_WAIT_S = 0.1  # a service manager signals the processes of a unit one after another
_WITNESS_ANSWER_S = 2


class Signals:
    """While it is entered, these signals are queued instead of ending looptop."""

    def __init__(self, numbers: tuple[signal.Signals, ...] = STOPPING) -> None:
        self.received: deque[int] = deque()
        # What is ignored, as under nohup, must stay ignored: the command inherits that.
        self._numbers = [each for each in (*numbers, signal.SIGCHLD) if signal.getsignal(each) is not signal.SIG_IGN]
        self._previous: list[Any] = []
        self._wakes: SimpleQueue[None] = SimpleQueue()  # unlike an Event, it is safe in a signal handler

    def __enter__(self) -> Self:
        self._previous = [signal.signal(each, self._receive) for each in self._numbers]
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in zip(self._numbers, self._previous, strict=True):
            signal.signal(number, handler)

    def sleep(self, seconds: float) -> None:
        """It ends early at one of the signals, when a child process ends, and at `wake`."""
        with suppress(Empty):
            self._wakes.get(timeout=max(seconds, 0))

    def wake(self) -> None:
        """From any thread."""
        if self._wakes.empty():
            self._wakes.put(None)

    def _receive(self, number: int, _: object) -> None:
        if number != signal.SIGCHLD:
            self.received.append(number)
        self.wake()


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
        if self._has_witness_died():
            reached_group = self._witness.wait() == -number
            self.close()
            self._witness = _start_witness()
        with suppress(ProcessLookupError):
            if not reached_group or os.getpgid(self._command.pid) != os.getpgrp():
                self._before_sending()
                self._command.send_signal(number)

    def close(self) -> None:
        self._witness.kill()
        self._witness.communicate()

    def _has_witness_died(self) -> bool:
        """On a busy host a signalled witness may not be dead yet. So it is sent a line, to see if it answers."""
        asking, answer = self._witness.stdin, self._witness.stdout
        assert asking
        assert answer
        (poller := select.poll()).register(answer, select.POLLIN)
        if not poller.poll(_WITNESS_WAIT_S * 1000):
            with suppress(BrokenPipeError):
                asking.write(b"\n")
        return bool(poller.poll(_WITNESS_ANSWER_S * 1000)) and not answer.read(100)


def _start_witness() -> subprocess.Popen[bytes]:
    """It ends by itself when looptop does. SIGQUIT must not leave a core file."""
    command, pipe = ["/bin/sh", "-c", "ulimit -c 0; while read _; do echo; done"], subprocess.PIPE
    return subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

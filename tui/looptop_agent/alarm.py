"""Wakes the agent's thread only if a heartbeat is late. Each one that is on time postpones the alarm.

A thread that wakes just to look needs the GIL, and on a busy loop it tries and fails thousands of times a second.
The alarm is a Linux timerfd, called through ctypes because that keeps the GIL.
"""

import fcntl
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from looptop_agent.transport.protocol import HEARTBEAT_MS
from looptop_agent.transport.socket import LOWEST_NUMBER
from looptop_agent.unpatched import select

_CLOCK_MONOTONIC = 1
_MARK_S = 1_000_003  # as its interval, which tells it from a descriptor of the app's that has taken its number


class Alarm:
    """While `fd` is None there is none, and the thread must wake by itself."""

    def __init__(self, poller: "select.poll") -> None:
        self.fd: int | None = None
        self._poller = poller
        self._create: Callable[[int, int], int] = lambda *_: -1
        if sys.platform == "linux" and sys.maxsize > 2**32:  # where a time is two longs
            with suppress(AttributeError, ImportError, OSError):
                import ctypes

                libc = ctypes.PyDLL(None)
                self._set_time, self._get_time = libc.timerfd_settime, libc.timerfd_gettime
                self._wanted, self._found = (ctypes.c_long * 4)(_MARK_S), (ctypes.c_long * 4)()
                self._never = (ctypes.c_long * 4)(_MARK_S)
                self._create = libc.timerfd_create

    def open(self) -> None:
        if self.is_open() or (made := self._create(_CLOCK_MONOTONIC, os.O_CLOEXEC)) < 0:
            return
        with suppress(OSError):
            self.fd = fcntl.fcntl(made, fcntl.F_DUPFD_CLOEXEC, LOWEST_NUMBER)
            self.set_in(HEARTBEAT_MS)
            self._poller.register(self.fd, select.POLLIN)
        os.close(made)

    def set_in(self, ms: float) -> None:
        """It also clears an expired timer. The descriptor is not checked: an app that closes it has no running loop."""
        wanted = self._wanted
        wanted[3] = min(max(int(ms * 1e6), 1), 999_999_999)
        self._set_time(self.fd or -1, 0, wanted, None)

    def clear(self) -> None:
        self._set_time(self.fd or -1, 0, self._never, None)

    def is_open(self) -> bool:
        if self.fd is not None and (self._get_time(self.fd, self._found) or self._found[0] != _MARK_S):
            self._forget()
        return self.fd is not None

    def close(self) -> None:
        if self.is_open() and (fd := self._forget()):
            os.close(fd)

    def _forget(self) -> int | None:
        fd, self.fd = self.fd, None
        with suppress(KeyError):
            self._poller.unregister(fd or 0)
        return fd

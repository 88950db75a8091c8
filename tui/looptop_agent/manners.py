"""Two places where the agent's presence would otherwise show."""

import sys
import threading
import warnings
from contextlib import suppress
from typing import Any

_PR_SET_PTRACER = 0x59616D61


class ForkWarning:
    """From 3.12, a fork warns if the process has threads. Ours is safe to fork, and must not cause the warning."""

    def __init__(self) -> None:
        self._hushed: list[Any] = []

    def hush(self) -> None:
        if sys.version_info >= (3, 12) and threading.active_count() == 1:
            self.restore()
            with suppress(Exception):
                warnings.filterwarnings("ignore", r"This process \(pid=\d+\) is multi-threaded", DeprecationWarning)
                self._hushed.append((warnings.filters, warnings.filters[0]))

    def restore(self) -> None:
        """Called a little later, since some versions warn only after the fork's own hooks have run."""
        with suppress(IndexError, ValueError):
            filters, ours = self._hushed.pop()
            filters.remove(ours)


def let_launcher_read_stacks(launcher_pid: int) -> None:
    """Under Yama only an ancestor may read our memory, and the launcher's py-spy is not one."""
    with suppress(ImportError, OSError):
        with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
            restricted = scope.read(1) == b"1"
        if restricted:
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (launcher_pid, 0, 0, 0)))

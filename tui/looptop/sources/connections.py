"""Counts TCP connections for all watched processes at once, since each count reads a whole table of sockets."""

import threading

from looptop.processes.system import system
from looptop.sources.clock import now

_EVERY_MS = 2000
_COST_SHARE = 0.01


class ConnectionCounter:
    """For any thread."""

    def __init__(self) -> None:
        self._counts: dict[int, int | None] = {}
        self._due = 0.0
        self._counting = threading.Lock()

    def count(self, pid: int) -> int | None:
        """The latest count. None until the process's first, and where the system does not tell."""
        with self._counting:
            self._counts.setdefault(pid, None)
            if (began := now()) >= self._due:
                self._counts = dict(system.connection_counts(list(self._counts)))
                self._due = began + max(_EVERY_MS, (now() - began) / _COST_SHARE)
            return self._counts.get(pid)

"""Counts TCP connections for all watched processes at once, since each count reads a whole table of sockets."""

import threading
import time

from looptop.processes.system import system
from looptop.sources.clock import now

_EVERY_MS = 2000
_COST_SHARE = 0.01
_UNCHANGED_COST_SHARE = 0.0005  # while no process has opened or closed anything


class ConnectionCounter:
    """For any thread."""

    def __init__(self) -> None:
        self._counts: dict[int, int | None] = {}
        self._descriptors: dict[int, int] = {}
        self._counted_at = self._cost_ms = 0.0
        self._has_changed = False
        self._counting = threading.Lock()

    def count(self, pid: int, descriptors: int) -> int | None:
        """The latest count. None until the process's first, and where the system does not tell."""
        with self._counting:
            self._has_changed |= self._descriptors.get(pid) != descriptors
            self._descriptors[pid] = descriptors
            share = _COST_SHARE if self._has_changed else _UNCHANGED_COST_SHARE
            if now() >= self._counted_at + max(_EVERY_MS, self._cost_ms / share):
                began_s = time.thread_time()
                self._counts = dict(system.connection_counts(list(self._descriptors)))
                self._descriptors = {each: self._descriptors[each] for each in {*self._counts, pid}}
                self._counted_at, self._cost_ms, self._has_changed = now(), (time.thread_time() - began_s) * 1000, False
            return self._counts.get(pid)

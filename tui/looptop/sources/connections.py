"""Counts TCP connections for all watched processes at once, since each count reads a whole table of sockets."""

import os
import threading
from contextlib import suppress

from looptop.sources import procfs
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
        """The latest count. None until the process's first, and where /proc does not tell."""
        with self._counting:
            self._counts.setdefault(pid, None)
            if (began := now()) >= self._due:
                self._counts = _count_all(list(self._counts))
                self._due = began + max(_EVERY_MS, (now() - began) / _COST_SHARE)
            return self._counts.get(pid)


def _count_all(pids: list[int]) -> dict[int, int | None]:
    """Those that have ended, or cannot be read, are left out."""
    by_network: dict[str, set[str]] = {}
    counts: dict[int, int | None] = {}
    for pid in pids:
        with suppress(OSError):
            if (network := os.readlink(f"/proc/{pid}/ns/net")) not in by_network:
                by_network[network] = procfs.tcp_connections(pid)
            counts[pid] = len(by_network[network].intersection(procfs.descriptors(pid).values()))
    return counts

"""Counts the TCP connections of the watched processes.

A process's own sockets are cheap to list. Their states are not: that takes the whole machine's table of sockets. So the
table is read seldom, for all processes at once, and a socket that was opened since then counts as a connection.
"""

import threading
import time
from dataclasses import dataclass, field

from looptop.processes.system import system
from looptop.sources.clock import now

_EVERY_MS = 2000
_COST_SHARE = 0.01
# Up to this much time's worth of the budget can be saved up and spent at once. That lets the table be read promptly, so
# that a new listening socket is not counted as a connection.
_CREDIT_MS = 10_000
_UNCHANGED_COST_SHARE = 0.0005  # while no process has opened a socket
_FORGET_AFTER_MS = 60_000


@dataclass
class _Sockets:
    """Of one process."""

    names: set[str]
    listed_at: float
    cost_ms: float
    unconnected: set[str] = field(default_factory=set)  # at the last reading of the table


class ConnectionCounter:
    """For any thread."""

    def __init__(self) -> None:
        self._processes: dict[int, _Sockets] = {}
        self._paid_until = self._due_if_unchanged = 0.0
        self._has_changed = False
        self._counting = threading.Lock()

    def count(self, pid: int) -> int:
        """Raises OSError or psutil.Error if the process cannot be read."""
        with self._counting:
            old = self._processes.get(pid)
            if old is None or now() >= old.listed_at + old.cost_ms / _COST_SHARE:
                self._list(pid, old)
            if now() >= (self._paid_until if self._has_changed else self._due_if_unchanged):
                self._read_table(pid)
            return len(self._processes[pid].names - self._processes[pid].unconnected)

    def _list(self, pid: int, old: _Sockets | None) -> None:
        began_s = time.thread_time()
        names = system.tcp_sockets(pid)
        cost_ms = (time.thread_time() - began_s) * 1000
        self._processes[pid] = _Sockets(names, now(), cost_ms, old.unconnected if old else set())
        self._has_changed |= not names.issubset(old.names if old else ())

    def _read_table(self, asked_by: int) -> None:
        recent = now() - _FORGET_AFTER_MS
        self._processes = {p: each for p, each in self._processes.items() if each.listed_at > recent or p == asked_by}
        began_s = time.thread_time()
        connected = system.connected_sockets(list(self._processes))
        for sockets in self._processes.values():
            sockets.unconnected = sockets.names - connected
        cost_ms, self._has_changed = (time.thread_time() - began_s) * 1000, False
        self._paid_until = max(self._paid_until, now() - _CREDIT_MS) + cost_ms / _COST_SHARE
        self._due_if_unchanged = now() + max(_EVERY_MS, cost_ms / _UNCHANGED_COST_SHARE)

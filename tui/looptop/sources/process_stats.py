"""CPU, memory and connections of one process, through psutil."""

from contextlib import suppress

import psutil

from looptop.model.events import ProcessReading
from looptop.sources.clock import now

_CONNECTIONS_EVERY_MS = 2000
_CONNECTIONS_COST_SHARE = 0.005  # counting reads the host's whole table of sockets


class ProcessStats:
    def __init__(self, source: int, process: psutil.Process) -> None:
        self._source = source
        self._process = process
        self._has_baseline = False
        self._connections: int | None = None
        self._connections_due = 0.0

    def read(self) -> ProcessReading | None:
        process = self._process
        try:
            with process.oneshot():
                cpu, rss, threads = process.cpu_percent() / 100, process.memory_info().rss, process.num_threads()
        except psutil.Error:
            return None
        if not rss:  # it has just ended, and the last picture should stay
            return None
        known_cpu, self._has_baseline = cpu if self._has_baseline else None, True
        return ProcessReading(self._source, now(), known_cpu, rss, threads, self._count_connections())

    def _count_connections(self) -> int | None:
        if (began := now()) >= self._connections_due:
            with suppress(psutil.Error):
                found = self._process.net_connections("tcp")
                self._connections = sum(each.status == psutil.CONN_ESTABLISHED for each in found)
            self._connections_due = began + max(_CONNECTIONS_EVERY_MS, (now() - began) / _CONNECTIONS_COST_SHARE)
        return self._connections

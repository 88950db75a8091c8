"""CPU, memory and connections of one process."""

import psutil

from looptop.model.events import ProcessReading
from looptop.sources.clock import now
from looptop.sources.connections import ConnectionCounter


class ProcessStats:
    def __init__(self, source: int, process: psutil.Process, connections: ConnectionCounter) -> None:
        self._source = source
        self._process = process
        self._has_baseline = False
        self._connections = connections

    def read(self) -> ProcessReading | None:
        process = self._process
        try:
            with process.oneshot():
                cpu, rss, threads = process.cpu_percent() / 100, process.memory_info().rss, process.num_threads()
        except (psutil.Error, OSError):
            return None
        if not rss:  # it has just ended, and the last picture should stay
            return None
        known_cpu, self._has_baseline = cpu if self._has_baseline else None, True
        return ProcessReading(self._source, now(), known_cpu, rss, threads, self._count_connections())

    def _count_connections(self) -> int | None:
        try:
            return self._connections.count(self._process.pid, self._process.num_fds())
        except (psutil.Error, OSError):
            return None

"""The readings that the agent's thread takes a few times a second."""

import sys
from collections.abc import Mapping
from contextlib import suppress

from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.counters import Counters
from looptop_agent.probes.gc import GcClock
from looptop_agent.probes.stalls import Watchdog
from looptop_agent.probes.sync_io import SyncIoTracer
from looptop_agent.probes.threads import app_threads
from looptop_agent.transport.outbox import Outbox

_WITH_THREADS_MS = 200
_USUAL_MS = 500
_DOZING_MS = 2000


class PeriodicProbes:
    def __init__(
        self,
        heartbeats: Mapping[int, Heartbeat],
        outbox: Outbox,
        gc_clock: GcClock,
        watchdog: Watchdog,
        trace_sync_io: bool,
    ) -> None:
        self.counters: dict[Heartbeat, Counters] = {}
        self._outbox, self._gc_clock, self._watchdog = outbox, gc_clock, watchdog
        self._sync_io = SyncIoTracer(heartbeats) if trace_sync_io else None

    def read(self, heartbeats: list[Heartbeat], at: float, dozing: bool) -> float:
        """Gives the time of the next reading."""
        has_threads = len(app_threads()) > 1
        if has_threads and sys.platform == "linux":
            self._watchdog.busiest.refresh()
        elif has_threads and heartbeats and not self._watchdog.is_sampling:
            clocks = [heartbeat.clocks for heartbeat in heartbeats]
            self._watchdog.active.refresh(max(clocks).process_cpu_s - sum(each.cpu_s for each in clocks))
        self.put_sync_io()
        self.counters = counters = {each: self.counters.get(each) or Counters(each) for each in heartbeats}
        for heartbeat, counter in counters.copy().items():
            with suppress(Exception):  # they read private fields of other people's classes
                if counted := counter.read(at):
                    about = {"type": "counters", "loop": heartbeat.id, "at": round(at, 2)}
                    self._outbox.put(about | counted | {"gc": self._gc_clock.describe()})
        if dozing and not any(counter.queued_since for counter in counters.copy().values()):
            return at + _DOZING_MS
        return at + (_WITH_THREADS_MS if has_threads or self._sync_io else _USUAL_MS)

    def put_sync_io(self) -> None:
        for message in self._sync_io.drain() if self._sync_io else ():
            self._outbox.put(message)

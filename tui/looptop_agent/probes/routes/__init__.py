"""Which routes each loop serves, how long they take, and which of them a stall delayed."""

import sys

from looptop_agent.frameworks import Frameworks
from looptop_agent.frameworks.request import following
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes import current_route
from looptop_agent.probes.routes.running import running_route
from looptop_agent.probes.routes.sampling import Sampling
from looptop_agent.probes.routes.tracker import RouteNames, Tracker
from looptop_agent.probes.schedule import next_report
from looptop_agent.transport.detail import Detail
from looptop_agent.transport.outbox import Outbox
from looptop_agent.transport.protocol import now
from looptop_agent.unpatched import _thread

# While the app is importing modules, a server may be about to start, so new ones are looked for often.
_IMPORTING_MS = 2000
_LOOK_FOR_IMPORTS_MS = 20


class RoutesProbe:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._frameworks = Frameworks()
        self._sampling = Sampling()
        self._names = RouteNames()
        self._trackers: dict[int, Tracker] = {}  # by thread
        self._report_due = 0.0
        self._modules = 0
        self._imported_at = now()
        self._stopped = False

    def configure(self, detail: Detail) -> None:
        following.tracker = self._tracker
        current_route.finder = running_route
        self._sampling.configure(detail)
        self._patch()

    def poll(self, heartbeats: list[Heartbeat], at: float) -> float:
        importing = at - self._imported_at < _IMPORTING_MS
        if importing or len(sys.modules) != self._modules or at >= self._report_due:
            self._patch()
        due = at + _LOOK_FOR_IMPORTS_MS if at - self._imported_at < _IMPORTING_MS else float("inf")
        for tracker in self._trackers.copy().values():
            due = min(due, tracker.report_delayed(self._outbox.put, at))
        if at >= self._report_due:
            self._sampling.adjust(self._report(at), at)
            self._report_due = next_report(at, dozing=all(heartbeat.dozed_since for heartbeat in heartbeats))
            self._forget_ended_loops(heartbeats)
        return min(due, self._report_due)

    def on_stall(self, heartbeat: Heartbeat, since: float, at: float) -> None:
        self._patch()  # the stall may have been the import of a server
        self._sampling.on_stall(at)
        # The loop's first request may be among those that have just arrived.
        self._tracker().on_stall(since, at)

    def flush(self) -> None:
        for tracker in self._trackers.copy().values():
            tracker.report_delayed(self._outbox.put, float("inf"))
        self._report(now())

    def stop(self) -> None:
        self._stopped = True
        self._sampling.stop()
        following.tracker = current_route.finder = None
        self._frameworks.undo()

    def _patch(self) -> None:
        if len(sys.modules) != self._modules:
            self._modules, self._imported_at = len(sys.modules), now()
        self._frameworks.patch_imported()
        if self._stopped:  # by another thread, meanwhile
            self._frameworks.undo()

    def _tracker(self) -> Tracker:
        """On a loop's thread."""
        ident = _thread.get_ident()
        tracker = self._trackers.get(ident)
        if tracker is None:
            tracker = self._trackers[ident] = Tracker(_thread.get_native_id(), self._names)
        return tracker

    def _report(self, at: float) -> int:
        """Gives the number of requests that ended."""
        ended = 0
        for tracker in self._trackers.copy().values():
            if message := tracker.report(at):
                ended += sum(route["requests"] for route in message["routes"])
                self._outbox.put_bulk(message)
        return ended

    def _forget_ended_loops(self, heartbeats: list[Heartbeat]) -> None:
        running = {heartbeat.id for heartbeat in heartbeats}
        for ident, tracker in self._trackers.copy().items():
            if tracker.loop not in running and tracker.is_empty():
                del self._trackers[ident]


def create(outbox: Outbox) -> RoutesProbe:
    return RoutesProbe(outbox)

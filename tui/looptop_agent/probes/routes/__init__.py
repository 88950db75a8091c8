"""Which routes each loop serves, how they end, how long they take, and which of them a stall delayed."""

import sys
from collections import defaultdict
from functools import partial

from looptop_agent.atomic import has_gil
from looptop_agent.budget import Budget
from looptop_agent.frameworks import Frameworks
from looptop_agent.loops.heartbeat import Heartbeat, Stall
from looptop_agent.own_words import own_words
from looptop_agent.probes.probe import NO_GIL, LoopProbe
from looptop_agent.probes.routes.listening import is_listening
from looptop_agent.probes.routes.sampling import Sampling
from looptop_agent.probes.routes.time import Timing
from looptop_agent.probes.routes.tracker import RouteNames, Tracker
from looptop_agent.request import following
from looptop_agent.transport.outbox import Outbox
from looptop_agent.transport.protocol import now

_POLL_MS = 100
_REPORT_MS = 1000
# Counts are also sent once no request has ended for a moment, so that a quiet server that is killed loses none.
_QUIET_MS, _SOONEST_REPORT_MS = 80, 250
# The requests that arrived during a stall have all been read once the beats have been on time for the first of these.
# On a loop that keeps lagging, the delayed requests are reported after the second.
_CATCH_UP_MS, _LONGEST_CATCH_UP_MS = 80, 500
_MAX_STALLS = 4096
_FLUSH_NAMING_MS = 150  # how long a flush may spend reading the app's source for own words
# While the app is importing modules, it may be about to start a server. So new modules are checked for more often.
_IMPORTING_MS = 2000
_LOOK_FOR_IMPORTS_MS = 20
_UNKNOWN_SERVER = "requests reach {} from a server that looptop cannot follow. docs/routes.md lists those it can."


class Routes:
    def __init__(self, outbox: Outbox, budget: Budget) -> None:
        self._outbox, self._budget = outbox, budget
        self._frameworks = Frameworks()
        self._modules = 0
        self._imported_at = now()
        self._stopped = self._ended_loop_followed = False
        self.sampling = Sampling(budget)
        self._trackers: dict[int, Tracker] = defaultdict(partial(Tracker, RouteNames(), self.sampling))  # by thread
        following.trackers, following.stray_router = self._trackers, None
        self.patch_new_imports(now())

    def watch(self, heartbeat: Heartbeat) -> LoopProbe:
        tracker = self._trackers[heartbeat.ident]
        tracker.heartbeat = heartbeat
        return _RoutesProbe(self, tracker, heartbeat, self._outbox, self._budget)

    def forget(self, heartbeat: Heartbeat) -> None:
        if (tracker := self._trackers.get(heartbeat.ident)) is None:
            return
        self._ended_loop_followed |= not tracker.is_empty()
        if tracker.has_open():  # the loop may be run again to finish them, as many servers do when they shut down
            tracker.forget_loop()
        else:
            self._trackers.pop(heartbeat.ident, None)

    def has_followed_none(self) -> bool:
        return not self._ended_loop_followed and all(each.is_empty() for each in self._trackers.copy().values())

    def stop(self) -> None:
        self._stopped = True
        self.sampling.stop()
        following.trackers = None
        self._frameworks.undo()

    def patch_new_imports(self, at: float) -> bool:
        """Returns whether the app has imported anything lately."""
        if len(sys.modules) != self._modules:
            self._modules, self._imported_at = len(sys.modules), at
        # A module that is still being imported is patched later. The length of sys.modules does not change when its
        # import ends, so that needs its own check.
        if self._imported_at + _IMPORTING_MS > at or self._frameworks.has_unfinished:
            self._frameworks.patch_imported()
            if self._stopped:  # another thread stopped it during the patching
                self._frameworks.undo()
        return self._imported_at + _IMPORTING_MS > at


class _RoutesProbe(LoopProbe):
    feature = "routes"

    def __init__(self, routes: Routes, tracker: Tracker, heartbeat: Heartbeat, outbox: Outbox, budget: Budget) -> None:
        self._routes, self._tracker, self._heartbeat, self._outbox = routes, tracker, heartbeat, outbox
        self._stalls: list[Stall] = []  # not a deque, which free-threaded Python 3.13 cannot copy while it changes
        self._why_untimed = heartbeat.tasks.why_unlisted or (None if has_gil() else NO_GIL)
        self._timing = None if self._why_untimed else Timing(heartbeat, tracker, budget)
        if self._timing:
            tracker.current_task, tracker.on_begin = heartbeat.tasks.current(), self._timing.on_begin
        routes.patch_new_imports(now())

    def poll(self, at: float) -> float:
        tracker = self._tracker
        due = at + (_LOOK_FOR_IMPORTS_MS if self._routes.patch_new_imports(at) else _POLL_MS)
        if self._stalls:
            has_caught_up = at - self._heartbeat.lagged_at >= _CATCH_UP_MS
            self._report_delayed(ended_before=at - (_CATCH_UP_MS if has_caught_up else _LONGEST_CATCH_UP_MS))
            due = min(due, at + _CATCH_UP_MS / 2)
        tracker.end_abandoned(at)
        if self._timing:
            self._timing.poll(at)
        has_gone_quiet = tracker.has_news() and at - tracker.last_ended_at() >= _QUIET_MS
        # Report the first ended request at once: readers use it to tell start-up stalls from later ones.
        ends_start_up = not tracker.has_told_first_end and tracker.has_news()
        if ends_start_up or at - tracker.reported_at >= (_SOONEST_REPORT_MS if has_gone_quiet else _REPORT_MS):
            self._report(at)
        return due

    def is_busy(self) -> bool:
        return self._tracker.has_news() or bool(self._stalls and self._tracker.has_open())

    def on_stall(self, stall: Stall) -> None:
        self._routes.patch_new_imports(stall.at)  # the stall may have been the import of a server
        self._routes.sampling.on_stall()
        self._tracker.stall_ended = stall.at
        self._stalls.append(stall)
        del self._stalls[:-_MAX_STALLS]

    def flush(self) -> None:
        self._report(now())
        if own_words.wanted:
            own_words.learn_some(_FLUSH_NAMING_MS)
            self._report(now())
        self._report_delayed(ended_before=float("inf"))

    def stop(self) -> None:
        self._routes.forget(self._heartbeat)
        if self._timing:
            self._timing.stop()

    def _report(self, at: float) -> None:
        if message := self._tracker.report(self._heartbeat.id, at):
            if self._timing:
                self._timing.on_report(message)
            elif reason := self._why_untimed:
                self._why_untimed = None
                self._outbox.put(
                    {"type": "unavailable", "loop": self._heartbeat.id, "feature": "time", "reason": reason}
                )
            self._outbox.put_bulk(message)
        elif (router := following.stray_router) and self._routes.has_followed_none():
            following.stray_router = None
            about = {"type": "unavailable", "loop": self._heartbeat.id, "feature": self.feature}
            if is_listening():
                self._outbox.put_bulk(about | {"reason": _UNKNOWN_SERVER.format(router)})

    def _report_delayed(self, ended_before: float) -> None:
        for stall in self._stalls.copy():
            if stall.at <= ended_before and self._take(stall) and not self._tracker.is_empty():
                about = {"type": "delayed", "loop": self._heartbeat.id, "since": round(stall.since, 2)}
                self._outbox.put(about | {"at": round(stall.at, 2)} | self._tracker.delayed_by(stall))

    def _take(self, stall: Stall) -> bool:
        """Removes the stall from the list. Returns False if another thread has removed it already."""
        try:
            self._stalls.remove(stall)
        except ValueError:
            return False
        return True


def create(outbox: Outbox, budget: Budget) -> Routes:
    return Routes(outbox, budget)

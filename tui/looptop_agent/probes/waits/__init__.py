"""Takes a census of a loop's waiting tasks, one slice at each of its beats."""

import os
import sys
from collections.abc import Iterator

from looptop_agent.atomic import has_gil
from looptop_agent.budget import Budget
from looptop_agent.loops.heartbeat import Heartbeat, Stall
from looptop_agent.probes.probe import NEVER, NO_GIL, SLICE_MS, LoopProbe, run_slice
from looptop_agent.probes.routes.listening import is_listening
from looptop_agent.probes.waits.census import Census
from looptop_agent.probes.waits.chain import forget_classes
from looptop_agent.probes.waits.last_threads import main_has_finished
from looptop_agent.probes.waits.origins import Origins
from looptop_agent.probes.waits.passing import Passing
from looptop_agent.probes.waits.register import Register
from looptop_agent.probes.waits.survey import Survey, Surveys
from looptop_agent.transport.outbox import Outbox
from looptop_agent.transport.protocol import HEARTBEAT_MS, now
from looptop_agent.unpatched import time

_PERIOD_MS = 1000
_MAX_GROUPS = 200
_URGENT_SHARE = 0.08  # of a core, beyond the budget, for the few seconds in which a fast leak or a hang is to be found
_ADOPTION_MS = 200  # after an attach, a loop that is running has begun its heartbeat by then
# The first passes have to describe every task, and somebody is waiting for the result, so their slices are longer.
_FIRST_PASSES, _FIRST_SLICE_MS = 2, 1.5
# The gap between the first passes if tasks wait for a lock, since it takes three passes to be sure of a deadlock.
_FIRST_LOCKS_MS = 250
# After a stall this long, every task looks as if it had waited for long. The census first lets the loop catch up.
_BLOCKED_MS, _CATCH_UP_MS = 1500, 100


class Waits:
    def __init__(self, outbox: Outbox, budget: Budget) -> None:
        self._outbox, self._budget = outbox, budget
        self._surveys, self._made_at = Surveys(), now()

    def watch(self, heartbeat: Heartbeat) -> LoopProbe:
        if reason := heartbeat.tasks.why_unlisted or (None if has_gil() else NO_GIL):
            self._outbox.put({"type": "unavailable", "loop": heartbeat.id, "feature": "waits", "reason": reason})
            return LoopProbe()
        return _CensusProbe(heartbeat, self._outbox, self._budget, Survey(self._surveys, heartbeat))

    def without_loops(self, at: float) -> float:
        """On the agent's thread, while no loop runs. Returns the time for the next call."""
        if not main_has_finished():
            return NEVER
        if at < self._made_at + _ADOPTION_MS:
            return self._made_at + _ADOPTION_MS
        known, main = self._outbox.known_loops(), os.getpid()
        if not known:
            runtime = next((name for name in ("uvloop", "trio", "asyncio") if name in sys.modules), "python")
            about = {"type": "loop", "loop": main, "thread": "MainThread", "runtime": runtime}
            self._outbox.put(about | {"since": round(at, 2), "adopted": True})
        about = {"type": "waits", "loop": known[-1] if known and main not in known else main, "at": round(at, 2)}
        self._outbox.put_bulk(about | {"groups": self._surveys.last_threads.describe(at), "listening": is_listening()})
        return at + _PERIOD_MS

    def stop(self) -> None:
        self._surveys.stop()


class _CensusProbe(LoopProbe):
    """It takes no census at a flush: an ending loop has cancelled its tasks, so the previous census says more."""

    feature = "waits"

    def __init__(self, heartbeat: Heartbeat, outbox: Outbox, budget: Budget, survey: Survey) -> None:
        self._heartbeat, self._outbox, self._budget, self._survey = heartbeat, outbox, budget, survey
        self._origins = Origins(heartbeat)
        self._register: Register | None = None
        self._pass: Iterator[None] | None = None
        self._passes = 0
        self._passing = Passing()
        self._glance: Iterator[None] | None = None
        self._census_due = self._glance_ms = 0.0
        self._began = self._cost_ms = self._earlier_cost_ms = self._caught_up_at = 0.0
        self._stopped = self._is_urgent = self._has_lock_waiters = False

    def poll(self, at: float) -> float:
        if self._stopped or at < self._caught_up_at:
            return NEVER if self._stopped else self._caught_up_at
        if self._pass is None and at < self._census_due:
            return min(self._take_glance(at), self._census_due)
        if self._pass is None:
            self._began, self._cost_ms, self._glance = at, 0, None
        is_first, began_s = self._passes < _FIRST_PASSES, time.thread_time()
        steps, self._pass = self._pass or self._take(now()), None
        finished = run_slice(steps, _FIRST_SLICE_MS if is_first else SLICE_MS)
        self._cost_ms += (time.thread_time() - began_s) * 1000
        if not finished:
            self._pass = steps
            return at
        self._passes += 1
        # One pass may include a collection of the app's heap, or a rare scan, so the lower of two is charged.
        cost_ms, self._earlier_cost_ms = min(self._cost_ms, self._earlier_cost_ms), self._cost_ms
        period_ms = _PERIOD_MS if is_first else self._budget.interval_ms(self, cost_ms, _PERIOD_MS)
        if is_first and self._has_lock_waiters:
            period_ms = _FIRST_LOCKS_MS
        elif self._is_urgent:
            period_ms = min(period_ms, max(_PERIOD_MS, self._cost_ms / _URGENT_SHARE))
        self._census_due = self._began + period_ms
        return at if self._passing.wants_glances else self._census_due

    def is_busy(self) -> bool:
        return self._pass is not None

    def on_stall(self, stall: Stall) -> None:
        if stall.at - stall.since >= _BLOCKED_MS:
            self._caught_up_at = stall.at + _CATCH_UP_MS

    def stop(self) -> None:
        self._stopped = True
        self._origins.want(frozenset())
        self._survey.stop()

    def _take_glance(self, at: float) -> float:
        """Runs one slice of a glance (see passing.py), and returns when the next slice is due."""
        if self._register is None or not self._passing.wants_glances:
            return NEVER
        if self._glance is None:
            self._glance, self._glance_ms = self._passing.glance(self._register), 0
        began_s, steps, self._glance = time.thread_time(), self._glance, None
        finished = run_slice(steps)
        self._glance_ms += (time.thread_time() - began_s) * 1000
        if not finished:
            self._glance = steps
            return at
        return at + self._budget.interval_ms(self._passing, self._glance_ms, HEARTBEAT_MS) - 1

    def _take(self, at: float) -> Iterator[None]:
        self._register = self._register or Register(self._heartbeat.tasks, at)
        census = Census(self._register, at)
        yield from census.take(self._origins, self._passing, self._budget.detail.stuck_ms)
        others = yield from self._survey.take(census, at)
        facts = others | (yield from census.describe(_MAX_GROUPS - len(others["groups"])))
        facts["groups"] += others["groups"]
        self._is_urgent, self._has_lock_waiters = census.is_urgent, census.has_lock_waiters()
        self._outbox.put_bulk({"type": "waits", "loop": self._heartbeat.id, "at": round(at, 2)} | facts)
        forget_classes()
        self._origins.want(frozenset(census.growing))
        if self._stopped:  # by another thread, meanwhile
            self.stop()


def create(outbox: Outbox, budget: Budget) -> Waits:
    return Waits(outbox, budget)

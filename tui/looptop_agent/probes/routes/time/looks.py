"""Looks at the requests in flight at random moments, and gives each look's time to what they wait for.

The heartbeat will not do for this: a late beat sets the times of the next ones, so they keep step with the requests.
A look never finds a request running, since it runs on the same thread. The model works that time out.
"""

from collections.abc import Callable
from typing import NamedTuple

from looptop_agent import failures
from looptop_agent.budget import Budget
from looptop_agent.chance import uniform
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.routes.spent import DELAYED, UNKNOWN, Part, Spent
from looptop_agent.probes.routes.time.leaves import Leaves, Wait
from looptop_agent.probes.routes.time.threads import Threads
from looptop_agent.probes.routes.tracker import Tracker
from looptop_agent.request import Request
from looptop_agent.transport.protocol import now
from looptop_agent.unpatched import time

_NEVER = float("inf")
_PERIOD_MS = 20
_QUICK_PERIOD_MS = 200  # while there are many requests, and none of them is slow
_SLOW_MS = 10
_SLOW_LATELY_MS = 5000
_AGE_SHARE = 0.02  # of the youngest request's age. Long polls and streams need no more looks than that.
_LONGEST_PERIOD_MS = 2000
_PLAN_EVERY_MS = 250
_REQUESTS_A_LOOK = 12
_LONGEST_LOOK_MS = 1.5
_FIRST_ANSWER_MS, _FIRST_ANSWER_SHARE = 150, 0.015  # of CPU, which is spent before the budget is asked
_WAKE_COST_MS = 0.03  # of the timer, which is not timed
_NEW_COST_SHARE = 0.1
_HELD_MS = 2.5  # a look that is this late found the loop held by something
_SETTLE_MS = 12  # by then, a wait that ended while the loop was held is seen to be over


class _Sample(NamedTuple):
    spent: Spent
    part: Part
    ms: float
    wait: Wait | None
    cpu_ms: float = 0


class Looks:
    def __init__(
        self, heartbeat: Heartbeat, tracker: Tracker, budget: Budget, on_slow: Callable[[Request, float], None]
    ) -> None:
        self.are_few = True  # requests
        self._heartbeat, self._tasks, self._tracker, self._budget = heartbeat, heartbeat.tasks, tracker, budget
        self._on_slow = on_slow
        self._threads = Threads(heartbeat.tasks)
        self._due = self._settle_due = _NEVER
        # There is one look at a random place in each slot, and it stands for the whole slot.
        self._slot_ms = self._period_ms = float(_PERIOD_MS)
        self._slot_end = self._plan_due = self._slow_at = self._cost_ms = self._spent_ms = 0.0
        self._held: list[tuple[_Sample, float]] = []  # each with the share of it that was a wait, if it is over
        self._weights = self._looks = 0.0
        self._is_for_old = False  # the slots are long, because all requests in flight are old
        self._stopped = False

    def resume(self, at: float) -> None:
        """As a request begins. There are no looks while none is in flight."""
        if self._stopped or not (self._due == _NEVER or self._is_for_old):
            return
        self._slot_end = at if self._is_for_old else max(self._slot_end, at)
        if self._is_for_old or at >= self._plan_due:
            self._plan(at, youngest_ms=0)
        self._next_slot()
        self._set_timer()

    def take_mean_weight(self) -> float:
        """How much of one request's time a sample has lately stood for."""
        weights, looks, self._weights, self._looks = self._weights, self._looks, 0, 0
        return weights / looks if looks else self._period_ms

    def stop(self) -> None:
        self._stopped = True

    def _next_slot(self) -> None:
        self._slot_ms = self._period_ms
        self._due = self._slot_end + uniform() * self._slot_ms
        self._slot_end += self._slot_ms

    def _set_timer(self) -> None:
        if (due := min(self._due, self._settle_due)) != _NEVER:
            self._heartbeat.call_at(due, self._on_timer)

    def _on_timer(self) -> None:
        if self._stopped:
            return
        at, due, began_s = now(), self._due, time.thread_time()
        is_for_look = due <= self._settle_due or due <= at
        try:
            if self._held and (not is_for_look or at >= self._settle_due):
                self._settle()
            if is_for_look:
                self._look(at, due)
                cost_ms = (time.thread_time() - began_s) * 1000 + _WAKE_COST_MS
                self._cost_ms += (cost_ms - self._cost_ms) * _NEW_COST_SHARE
                self._spent_ms += cost_ms
        except Exception as error:
            failures.note("time", error)
        finally:
            self._set_timer()

    def _look(self, at: float, due: float) -> None:
        weight = self._pass_slots(at)
        references = list(self._tracker.open)
        if not references:
            self._due, self._slot_end = _NEVER, self._slot_end - self._slot_ms
            self._tracker.tell_of_next()
            return
        first, found, looked, youngest_ms = int(uniform() * len(references)), [], 0, _NEVER
        for looked in range(1, min(len(references), _REQUESTS_A_LOOK) + 1):
            if (request := references[(first + looked) % len(references)]()) is not None:
                youngest_ms = min(youngest_ms, at - request.read_at)
                found += [self._read(request, at)] if request.read_at <= due else []
            if now() - at > _LONGEST_LOOK_MS:
                break
        weight *= len(references) / looked
        self._weights, self._looks = self._weights + weight, self._looks + 1
        if at - due < _HELD_MS:
            for sample in (each for samples in found for each in samples):
                sample.spent.add(sample.part, sample.ms * weight, min(sample.cpu_ms, sample.ms * weight))
        else:
            self._hold(found, weight, at, due)
        if at >= self._plan_due:
            self._plan(at, youngest_ms)

    def _pass_slots(self, at: float) -> float:
        """Gives the time that the looks which have fallen due stand for."""
        weight = self._slot_ms
        skipped_ms = max(at - self._slot_end, 0) // self._period_ms * self._period_ms
        self._slot_end += skipped_ms
        self._next_slot()
        if self._due <= at:
            weight += self._slot_ms
            self._next_slot()
        return weight + skipped_ms

    def _read(self, request: Request, at: float) -> list[_Sample]:
        """The samples' times are shares, which add up to 1."""
        spent = request.spent = request.spent or Spent()
        if at - request.read_at >= _SLOW_MS:
            self._slow_at = at
            self._on_slow(request, at)
        task = request.task and request.task()
        if task is None or not self._tasks.is_pending(task):
            return [_Sample(spent, UNKNOWN, 1, None)]
        leaves, samples = Leaves(self._tasks, spent, at), []
        for part, share, _, wait in leaves.under(task, []):
            part, cpu_ms = self._threads.look(wait, request, leaves) if wait and wait.job else (part, 0)
            samples.append(_Sample(spent, part, share, wait, cpu_ms))
        if len(samples) > 1 and len({each.part for each in samples}) > 1:
            return [each._replace(part=each.part._replace(shared=True)) for each in samples]
        return samples or [_Sample(spent, UNKNOWN, 1, None)]

    def _hold(self, found: list[list[_Sample]], weight: float, at: float, due: float) -> None:
        """The look was for a moment at which the loop was held, and the waits may have ended since, unseen."""
        has_moved = [any(each.wait and each.wait.since == at for each in samples) for samples in found]
        for samples, moved in zip(found, has_moved, strict=True):
            kept = 1 - 1 / sum(has_moved) if moved else 1  # one of those that have moved on was running then
            for sample in samples:
                sample = sample._replace(ms=sample.ms * weight * kept)
                if sample.part.kind == "thread":  # it went on meanwhile
                    sample.spent.add(sample.part, sample.ms / kept if kept else weight, min(sample.cpu_ms, weight))
                elif sample.wait is None:
                    sample.spent.add(sample.part, sample.ms)
                elif sample.ms:
                    # Nothing shows when it ended. It is taken to have lasted as long again, up to half of the delay.
                    self._held.append((sample, min(max(due - sample.wait.since, 0) / (at - due), 1 / 2)))
        if self._held:
            self._settle_due = min(self._settle_due, at + _SETTLE_MS)

    def _settle(self) -> None:
        held, self._held, self._settle_due = self._held, [], _NEVER
        for (spent, part, ms, wait, _), waited in held:
            if wait and wait.goes_on(self._tasks):
                spent.add(part, ms)
            else:
                spent.add(part, ms * waited)
                spent.add(DELAYED, ms * (1 - waited))

    def _plan(self, at: float, youngest_ms: float) -> None:
        wanted_ms: float = _PERIOD_MS if self.are_few or at - self._slow_at < _SLOW_LATELY_MS else _QUICK_PERIOD_MS
        for_age_ms = min(youngest_ms * _AGE_SHARE, _LONGEST_PERIOD_MS)
        self._is_for_old = for_age_ms > wanted_ms
        if self._is_for_old:
            self._tracker.tell_of_next()
        wanted_ms = max(wanted_ms, for_age_ms)
        if self._spent_ms < _FIRST_ANSWER_MS:
            self._period_ms = max(wanted_ms, self._cost_ms / _FIRST_ANSWER_SHARE)
        else:
            self._period_ms = self._budget.interval_ms(self, self._cost_ms, wanted_ms)
        self._plan_due = at + _PLAN_EVERY_MS

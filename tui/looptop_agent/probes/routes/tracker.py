"""Counts one loop's requests, a batch at a time."""

import weakref
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import NoneType
from typing import Any

from looptop_agent.gc_guard import guard
from looptop_agent.loops.heartbeat import LAGGING_GAP_MS, Heartbeat, Stall
from looptop_agent.probes.routes.leaving import Leaving, Left
from looptop_agent.probes.routes.sampling import Sampling
from looptop_agent.probes.routes.spent import DELAYED, PartList, RouteSpent, Spent
from looptop_agent.request import ABANDONED, FAILED, OK, OTHER, Request
from looptop_agent.transport.protocol import HEARTBEAT_MS, Message, now
from looptop_agent.unpatched import _thread

_MAX_ROUTES = 200
_KERNEL_TICK_MS = 10  # the longest kernel tick; a measured wait of up to one tick may be no wait at all
_AFTER_LAG_MS = 3 * HEARTBEAT_MS  # by then a loop whose beats are on time has read all that queued in the kernel
_AFTER_STALL_MS = 200  # a new connection takes four turns to reach its handler, and turns are long after a stall
_RECENT_REQUESTS = 4096
_CALM_MS = 1000  # after a late beat. By then, the requests that it delayed have been reported.
_MAX_UNNAMED = 20_000
_MAX_NAMED_IN_FLIGHT = 500  # if more are in flight, only an evenly spaced sample is named
_LOCK_WAIT_S = 0.05
_LENGTH_FIELDS = {FAILED: "failed_after", ABANDONED: "abandoned_after", OK: "untimed_ok_after"}
_two_digits = "%.2g".__mod__


class RouteNames:
    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def bounded(self, route: str) -> str:
        known = self._known
        return known.get(route) or (known.setdefault(route, route) if len(known) < _MAX_ROUTES else OTHER)


class _Counts:
    """One route's counts since the last report."""

    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.latencies: Counter[str] = Counter()
        # Durations by outcome, of all requests but the successful ones that have a latency.
        self.lengths: dict[str, Counter[str]] = {}
        self.in_flight = 0
        self.spent = RouteSpent()

    def describe(self, route: str, parts: PartList) -> Message:
        outcomes = {outcome: self.outcomes[outcome] for outcome in (FAILED, ABANDONED)}
        counts = {"requests": self.outcomes.total(), "in_flight": self.in_flight}
        lengths = {_LENGTH_FIELDS[outcome]: _describe_times(times) for outcome, times in self.lengths.items()}
        times = {"latencies": _describe_times(self.latencies)} | lengths | self.spent.describe(parts)
        return {"route": route} | counts | outcomes | times

    def add(self, request: Request) -> None:
        self.outcomes[request.outcome] += request.weight
        length = _two_digits(request.ended - request.read_at + request.waited)
        if request.is_answered:
            self.latencies[length] += request.weight
            if request.outcome is OK:
                return
        if request.is_answered or not request.is_poll:
            self.lengths.setdefault(request.outcome, Counter())[length] += request.weight

    def add_ok(self, latencies: list[float], weight: int) -> None:
        self.outcomes[OK] += len(latencies) * weight
        latencies.sort()
        start = 0
        while start < len(latencies):  # rounding is the costly part, so it is done once for each run that rounds alike
            latency = _two_digits(latencies[start])
            end = bisect_left(latencies, _next_rounded_from(latency), start + 1)
            self.latencies[latency] += (end - start) * weight
            start = end


@lru_cache(maxsize=1024)
def _next_rounded_from(two_digits: str) -> float:
    """The least time that rounds to something more."""
    digits, _, exponent = f"{float(two_digits):.1e}".partition("e")
    return float(f"{digits}5e{exponent}") if float(digits) else 0


def _describe_times(times: Counter[str]) -> list[tuple[float, int]]:
    return [(float(ms), count) for ms, count in times.items()]


def _snapshot(requests: deque[Request]) -> list[Request]:
    """By index, since without the GIL an iterator raises if the loop's thread changes the deque meanwhile."""
    found: list[Request] = []
    with suppress(IndexError):
        found += map(requests.__getitem__, range(len(requests)))
    return found


class Tracker:
    def __init__(self, names: RouteNames, sampling: Sampling) -> None:
        self.heartbeat: Heartbeat | None = None  # a request may come before the loop's probe is made
        self.current_task: Callable[[], Any] = NoneType
        # Called for the first request after each `tell_of_next`. It returns whether it wants the next request too.
        self.on_begin: Callable[[Request], bool] | None = None
        self._tells_of_next = True
        self.stall_ended = self.look_closer_from = self.loop_stopped_at = 0.0
        self.has_told_first_end = False
        self.reported_at = now()
        self._names, self._sampling = names, sampling
        self.note_end_cost = sampling.note_end_cost
        self.open: set[weakref.ref[Request]] = set()
        self.uncounted: deque[Request] = deque(maxlen=_MAX_UNNAMED)
        self._recent: deque[Request] = deque(maxlen=_RECENT_REQUESTS)
        self._counting = _thread.allocate_lock()  # guards the two below, since another thread may ask for a report
        self._counts: dict[str, _Counts] = defaultdict(_Counts)
        self._followed = 0
        self._had_open = False
        self._leaving = Leaving(self.open)
        self._first_ended_at = 0.0

    def forget_loop(self) -> None:
        """Drops the references to a loop that has stopped, so that the app can free it."""
        self.heartbeat, self.current_task, self.on_begin = None, NoneType, None
        # If its requests are all cancelled now, the last report stands, and shows what was in flight at the end.
        self.loop_stopped_at, self._had_open = now(), False

    def look_closer(self, request: Request) -> None:
        self._look_for_wait(request)
        if self._tells_of_next and (on_begin := self.on_begin):
            self._tells_of_next = False
            if on_begin(request):
                self.tell_of_next()

    def tell_of_next(self) -> None:
        self.look_closer_from, self._tells_of_next = 0, True

    def _look_for_wait(self, request: Request) -> None:
        """Finds how long the request waited in the kernel, but only if the loop has lagged lately.

        Asking the kernel is the most expensive step, and a loop that keeps up leaves nothing waiting there.
        """
        heartbeat, at = self.heartbeat, request.read_at
        if heartbeat and at - heartbeat.lagged_at >= _AFTER_LAG_MS and at - self.stall_ended >= _AFTER_STALL_MS:
            self.look_closer_from = heartbeat.clocks.at + LAGGING_GAP_MS
        if at <= self.look_closer_from:
            return
        waited = request.waited_ms()
        if waited is None:
            if at - self.stall_ended < HEARTBEAT_MS:  # it was read right after a stall
                request.may_have_waited = HEARTBEAT_MS
        elif waited > _KERNEL_TICK_MS:
            request.waited = request.may_have_waited = waited
            request.spent = Spent()
            request.spent.add(DELAYED, waited)

    def count_batch(self) -> None:
        if self._counting.acquire(blocking=False):
            try:
                self._count_ended()
            finally:
                self._counting.release()

    def has_news(self) -> bool:
        """Whether a request has ended that no report has told of."""
        return bool(self.uncounted or self._counts)

    def last_ended_at(self) -> float:
        with suppress(IndexError):  # another thread may be counting them
            return (self.uncounted or self._recent)[-1].ended
        return 0

    def end_abandoned(self, at: float) -> None:
        """On the loop's thread."""
        for ended in self._leaving.look(at) if self.open else ():
            self.uncounted.append(ended)

    def has_open(self) -> bool:
        return bool(self.open)

    def is_empty(self) -> bool:
        return not (self.open or self.uncounted or self._recent)

    def report(self, loop: int, at: float) -> Message | None:
        """Returns a `routes` message, or None if there is nothing to report. Any thread may call this."""
        if not self._counting.acquire(timeout=_LOCK_WAIT_S):
            return None
        try:
            self._count_ended()
            counts, followed, self._counts, self._followed = self._counts, self._followed, defaultdict(_Counts), 0
            since, self.reported_at = self.reported_at, max(at, self.reported_at)
        finally:
            self._counting.release()
        requests = sum(each.outcomes.total() for each in counts.values())
        self._sampling.count(requests, at)
        estimated, has_open = followed < requests, False
        for _, route, weight in self._in_flight():
            counts[route].in_flight += weight
            estimated, has_open = estimated or weight > 1, True
        had_open, self._had_open = self._had_open, has_open
        if not (counts or had_open):
            return None
        parts = PartList()
        routes = [each.describe(route, parts) for route, each in counts.items()]
        message = {"type": "routes", "loop": loop, "since": round(since, 2), "at": round(at, 2), "routes": routes}
        message |= parts.describe()
        if requests and not self.has_told_first_end:
            self.has_told_first_end = True
            message["first_ended"] = round(max(at - self._first_ended_at, 0), 2)
        if estimated:
            message |= {"estimated": True, "followed": round(followed / requests, 4) if followed else 1}
        return message

    def delayed_by(self, stall: Stall) -> Message:
        """Counts the requests that were in flight during a stall, or arrived during it.

        A request that several stalls delayed counts under `first` only for the earliest.
        """
        requests = {id(request): (request, route, weight) for request, route, weight in self._in_flight()}
        for request in reversed(_snapshot(self._recent) + _snapshot(self.uncounted)):
            if request.ended > stall.since + HEARTBEAT_MS:
                requests[id(request)] = request, self._route_of(request) or OTHER, request.weight
            elif type(request) is not Left:  # those are not ordered by their end times
                break
        delayed: Counter[str] = Counter()
        first: Counter[str] = Counter()
        for request, route, weight in requests.values():
            if id(request) == stall.culprit:
                delayed[route] += 1  # not its weight: only this one request blocked the loop
            elif request.read_at - request.may_have_waited < stall.at:
                delayed[route] += weight
                if not request.was_delayed:
                    request.was_delayed = True
                    first[route] += weight
        return {"routes": delayed.most_common(), "first": first.most_common()}

    def _count_ended(self) -> None:
        uncounted, recent = self.uncounted, self._recent
        if uncounted and not self._first_ended_at:
            self._first_ended_at = uncounted[0].ended
        # By label and weight: one of the requests, and the latencies of all.
        alike: dict[tuple[Hashable, int], tuple[Request, list[float]]] = {}
        timed: list[Request] = []
        for _ in range(len(uncounted)):
            if label := (request := uncounted[0]).label:
                found = alike.get(key := (label, request.weight)) or alike.setdefault(key, (request, []))
                found[1].append(request.ended - request.read_at + request.waited)
            elif route := self._route_of(request):
                self._counts[route].add(request)
            else:
                break
            if request.spent is not None:
                timed.append(request)
            recent.append(uncounted.popleft())
            self._followed += 1
        for request, latencies in alike.values():
            self._counts[self._route_of(request) or OTHER].add_ok(latencies, request.weight)
        for request in timed:
            spent, request.spent = request.spent, None
            if self.on_begin and (request.label or request.is_answered):
                latency = _two_digits(request.ended - request.read_at + request.waited)
                self._counts[self._route_of(request) or OTHER].spent.add(spent, latency, request.weight)
        if recent and self._is_on_time():
            # The loop is on time, so no stall can have delayed these requests. Keeping them would make them old
            # objects, which brings on collections of the app's whole heap.
            self._recent = deque([recent[-1]], _RECENT_REQUESTS)

    def _is_on_time(self) -> bool:
        at, heartbeat = now(), self.heartbeat
        return bool(heartbeat and at - heartbeat.clocks.at < LAGGING_GAP_MS and at - heartbeat.lagged_at > _CALM_MS)

    def _route_of(self, ended: Request) -> str | None:
        """None while its name is not known yet."""
        if ended.counted_as is None and (route := ended.name()):
            ended.counted_as = self._names.bounded(route)
        return ended.counted_as

    def _in_flight(self) -> Iterator[tuple[Request, str, int]]:
        references = list(self.open)
        step = 1 + len(references) // _MAX_NAMED_IN_FLIGHT
        for reference in references[::step]:
            request = guard.borrow(reference())
            if request is None:
                self.open.discard(reference)
            elif (route := request.route()) or request.source is not None:
                yield request, self._names.bounded(route or OTHER), request.weight * step

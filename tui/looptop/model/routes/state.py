from collections import Counter, deque

from msgspec.structs import replace

from looptop.model.lag.view import WINDOW_MS
from looptop.model.profile.rows import rank
from looptop.model.profile.view import Profile
from looptop.model.routes.view import RouteFigures, RouteSpan, RoutesView
from looptop.model.stalls.view import Stall
from looptop.wire import messages as wire

MAX_ROUTES = 200
OTHER = "(other)"

_MAX_RECENT = 10_000
_LONG_POLL_SHARE = 0.1  # of a route's answers; with fewer slow ones, those were an outage


class RoutesState:
    def __init__(self, long_polls: dict[str, float] | None = None) -> None:
        self._earlier_long_polls = long_polls or {}  # from before a reset
        self._overall: dict[str, RouteFigures] = {}
        self._recent: deque[tuple[float, RouteFigures]] = deque(maxlen=_MAX_RECENT)
        self._in_flight: list[RouteFigures] = []
        self._counted_since: float | None = None
        self._is_profiled = False
        self._followed: float = 1

    def add_counts(self, message: wire.Routes) -> None:
        self._counted_since = self._counted_since or message.since
        self._in_flight, self._followed = [], message.followed or self._followed
        for each in message.routes:
            latencies: Counter[float] = Counter()
            for ms, times in each.latencies:
                latencies[float(f"{ms:.2g}")] += times  # so that their number is bounded, whatever is sent
            route = self._add(
                message.at, RouteFigures(each.route, each.requests, message.estimated, latencies=dict(latencies))
            )
            if each.in_flight:
                self._in_flight.append(RouteFigures(route, in_flight=each.in_flight))

    def add_busy(self, profile: Profile) -> None:
        self._is_profiled = True
        busy = dict(rank((path.route, ms) for path, ms in profile.times.items()))
        total = sum(busy.values())
        routed = total - busy.pop(None, 0)
        # The followed requests stand for the others, as far as the loop's busy time allows.
        scale = min(1 / self._followed, total / routed) if routed else 1
        for route, ms in busy.items():
            if route:
                self._add(profile.until, RouteFigures(route, busy=ms * scale))

    def add_stall(self, stall: Stall) -> None:
        at = stall.start + stall.duration
        if stall.route:
            self._add(at, RouteFigures(stall.route, stall_count=1, blocked=stall.blocked))
        for delay in stall.delayed or ():
            self._add(at, RouteFigures(delay.route, delayed=delay.requests))

    def long_polls(self, at_least_ms: float) -> dict[str, float]:
        """The routes whose requests often wait this long and are then answered, with the longest such wait."""
        found = self._earlier_long_polls.copy()
        for route, figures in self._overall.items():
            long = sum(times for ms, times in figures.latencies.items() if ms >= at_least_ms)
            if long and long >= sum(figures.latencies.values()) * _LONG_POLL_SHARE:
                found[route] = max(figures.latencies)
        return found

    def view(self, now: float, counts_from: float) -> RoutesView | None:
        if not self._overall and self._counted_since is None:
            return None
        whole_ms = max(now - (self._counted_since or counts_from), 1)
        recent = (*(piece for at, piece in self._recent if at > now - WINDOW_MS), *self._in_flight)
        overall = RouteSpan(whole_ms, (*self._overall.values(), *self._in_flight))
        return RoutesView(RouteSpan(min(whole_ms, WINDOW_MS), recent), overall, self._is_profiled)

    def _add(self, at: float, piece: RouteFigures) -> str:
        if piece.route not in self._overall and len(self._overall) >= MAX_ROUTES:
            piece = replace(piece, route=OTHER)
        old = self._overall.get(piece.route)
        self._overall[piece.route] = old.plus(piece) if old else piece
        self._recent.append((at, piece))
        while self._recent[0][0] < at - WINDOW_MS:
            self._recent.popleft()
        return piece.route

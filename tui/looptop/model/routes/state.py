from collections import Counter, deque
from collections.abc import Sequence

from msgspec.structs import replace

from looptop.model.lag.view import WINDOW_MS
from looptop.model.profile.view import Profile
from looptop.model.routes.loop_time import LoopTimeEstimator
from looptop.model.routes.view import Outcomes, RouteFigures, RouteSpan, RoutesView, RouteTotals
from looptop.model.stalls.view import Stall
from looptop.wire import messages as wire

MAX_ROUTES = 200
OTHER = "(other)"

_MAX_RECENT = 10_000
_MAX_RECENT_STALLS = 256  # more than fit in WINDOW_MS at the default threshold
_MAX_RECENT_WINDOWS = 256


class RoutesState:
    def __init__(self) -> None:
        self._overall: dict[str, RouteFigures] = {}
        self._recent: deque[tuple[float, RouteFigures]] = deque(maxlen=_MAX_RECENT)
        self._in_flight: list[RouteFigures] = []
        self._most_requests: dict[str, int] = {}  # ended or in flight, at any count so far
        self._stalls: deque[Stall] = deque(maxlen=_MAX_RECENT_STALLS)
        self._counted_since: float | None = None
        self._has_outcomes = False
        self._followed: float = 1
        self._estimator = LoopTimeEstimator()
        self._busy: float | None = None  # of the loop while it was profiled, outside the routes' stalls
        self._recent_busy: deque[tuple[float, float]] = deque(maxlen=_MAX_RECENT_WINDOWS)

    def add_counts(self, message: wire.Routes) -> None:
        self._counted_since = self._counted_since or message.since
        self._in_flight, self._followed = [], message.followed
        for each in message.routes:
            latencies: Counter[float] = Counter()
            for ms, times in each.latencies:
                latencies[float(f"{ms:.2g}")] += times  # so that their number is bounded, whatever is sent
            counts = RouteFigures(each.route, each.requests, message.estimated, latencies=dict(latencies))
            if each.failed is not None and each.abandoned is not None:
                self._has_outcomes = True
                counts = replace(counts, outcomes=_outcomes(each.requests, each.failed, each.abandoned))
            elif each.requests:
                counts = replace(counts, outcomes=None)
            route = self._add(message.at, counts)
            if each.in_flight:
                self._in_flight.append(RouteFigures(route, in_flight=each.in_flight))
            requests = self._overall[route].requests + each.in_flight
            self._most_requests[route] = max(self._most_requests.get(route, 0), requests)

    def add_busy(self, window: Profile, followed: float | None, unjudged: Sequence[Stall]) -> None:
        followed = self._followed if followed is None else followed
        time = self._estimator.estimate(window, followed, [*self._stalls, *unjudged])
        self._busy = (self._busy or 0) + time.total
        self._recent_busy.append((window.until, time.total))
        for route, ms in time.by_route.items():
            self._add(window.until, RouteFigures(route, busy=ms))

    def add_stall(self, stall: Stall) -> None:
        self._stalls.append(stall)
        at = stall.start + stall.duration
        for piece in _own_stall(stall):
            self._add(at, piece)
        for delay in stall.delayed or ():
            self._add(at, RouteFigures(delay.route, delayed=delay.first))

    def view(self, now: float, counts_from: float, current: Stall | None) -> RoutesView | None:
        ongoing = [*self._in_flight, *_own_stall(current)]
        if not self._overall and not ongoing and self._counted_since is None:
            return None
        whole_ms, since = max(now - (self._counted_since or counts_from), 1), now - WINDOW_MS
        recent = self._with_repeats([*(piece for at, piece in self._recent if at > since), *ongoing], since)
        recent_busy = self._busy and sum(ms for at, ms in self._recent_busy if at > since)
        return RoutesView(
            RouteSpan(min(whole_ms, WINDOW_MS), now, recent, recent_busy, self._has_outcomes),
            RouteSpan(whole_ms, now, (*self._overall.values(), *ongoing), self._busy, self._has_outcomes),
        )

    def totals(self) -> tuple[RouteTotals, ...]:
        return tuple(
            RouteTotals(
                route,
                each.blocked,
                None if self._busy is None else each.busy + each.blocked,
                min(each.delayed, self._most_requests.get(route, 0)),
                each.requests,
                each.outcomes if self._has_outcomes else None,
                each.latencies,
            )
            for route, each in self._overall.items()
        )

    def _with_repeats(self, pieces: list[RouteFigures], since: float) -> tuple[RouteFigures, ...]:
        """Adds the requests that a stall since then delayed, but that were counted at an earlier stall."""
        counted, in_one_stall = Counter[str](), Counter[str]()
        for piece in pieces:
            counted[piece.route] += piece.delayed
        for stall in self._stalls:
            for delay in stall.delayed or ():
                if stall.start + stall.duration > since and (whole := self._overall.get(delay.route)):
                    in_one_stall[delay.route] = max(in_one_stall[delay.route], min(delay.requests, whole.delayed))
        return *pieces, *(RouteFigures(route, delayed=more) for route, more in (in_one_stall - counted).items())

    def _add(self, at: float, piece: RouteFigures) -> str:
        if piece.route not in self._overall and len(self._overall) >= MAX_ROUTES:
            piece = replace(piece, route=OTHER)
        old = self._overall.get(piece.route)
        self._overall[piece.route] = old.plus(piece) if old else piece
        self._recent.append((at, piece))
        while self._recent[0][0] < at - WINDOW_MS:
            self._recent.popleft()
        return piece.route


def _outcomes(requests: int, failed: int, abandoned: int) -> Outcomes:
    """They add up to `requests`, even where scaled counts were rounded one by one."""
    failed = min(failed, requests)
    abandoned = min(abandoned, requests - failed)
    return Outcomes(requests - failed - abandoned, failed, abandoned)


def _own_stall(stall: Stall | None) -> list[RouteFigures]:
    return [RouteFigures(stall.route, stall_count=1, blocked=stall.blocked)] if stall and stall.route else []

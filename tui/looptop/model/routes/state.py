from collections import Counter, deque
from collections.abc import Sequence
from functools import reduce

from msgspec.structs import replace

from looptop.model.code.code import Code
from looptop.model.code.frames import Frame
from looptop.model.lag.view import WINDOW_MS, Figures, LagView
from looptop.model.profile.rows import rank
from looptop.model.profile.view import Profile
from looptop.model.routes.loop_time import LoopTimeEstimator
from looptop.model.routes.time.reading import TimeReader, running_at
from looptop.model.routes.time.samples import TimeSamples
from looptop.model.routes.time.troubles import TimeTroubles
from looptop.model.routes.view import Outcomes, RouteFigures, RouteSpan, RoutesView, RouteTotals
from looptop.model.stalls.view import Stall
from looptop.wire import messages as wire

MAX_ROUTES = 200
OTHER = "(other)"

_MAX_RECENT = 10_000
_MAX_RECENT_STALLS = 256  # more than fit in WINDOW_MS at the default threshold
_MAX_RECENT_WINDOWS = 256
_NO_IDLE_MS = 50  # if two stalls are closer than this, requests may have waited unread through both


class RoutesState:
    def __init__(self, code: Code) -> None:
        self.troubles = TimeTroubles()
        self._code = code
        self._held_since = self._held_until = 0.0  # the span of the latest series of back-to-back stalls
        self._overall: dict[str, RouteFigures] = {}
        self._recent: deque[tuple[float, RouteFigures]] = deque(maxlen=_MAX_RECENT)
        self._in_flight: list[RouteFigures] = []
        # For each route, the highest total of ended and in-flight requests so far.
        self._most_requests: dict[str, int] = {}
        self._stalls: deque[Stall] = deque(maxlen=_MAX_RECENT_STALLS)
        self._counted_since: float | None = None
        self._has_outcomes = False
        self._followed: float = 1
        self._estimator = LoopTimeEstimator()
        self._busy: float | None = None  # the loop's busy time while profiled, without the routes' stalls
        self._recent_busy: deque[tuple[float, float]] = deque(maxlen=_MAX_RECENT_WINDOWS)

    def add_counts(self, message: wire.Routes) -> None:
        self._counted_since = self._counted_since or message.since
        self._in_flight, self._followed = [], message.followed
        reader = TimeReader(message, self._code)
        for each in message.routes:
            latencies: Counter[float] = Counter()
            for ms, times in each.latencies:
                latencies[float(f"{ms:.2g}")] += times  # rounding bounds the number of keys, whatever is sent
            time = reader.samples(each)
            counts = RouteFigures(each.route, each.requests, message.estimated, latencies=dict(latencies), time=time)
            if each.failed is not None and each.abandoned is not None:
                self._has_outcomes = True
                counts = replace(counts, outcomes=_outcomes(each.requests, each.failed, each.abandoned))
            elif each.requests:
                counts = replace(counts, outcomes=None)
            route = self._add(message.at, counts)
            self.troubles.add_traces(route, each.traces, reader.parts, message.since)
            for repeat in self.troubles.repeats(message.at) if each.traces else ():
                self._code.want_source(repeat.site)
            if self.troubles.is_starved(route) or any(source.starves for _, source in time.spent):
                self.troubles.judge_pools(self._recent_of(route, message.at))
            if each.requests:
                self.troubles.note_ended(route, message.at)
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
            paths = ((path, ms) for path, ms in window.times.items() if path.route == route)
            lines = dict(rank((running_at(path.site, path.stack), ms) for path, ms in paths))
            self._add(window.until, RouteFigures(route, busy=ms, time=TimeSamples(profiled=lines)))

    def add_stall(self, stall: Stall, misses_kernel_wait: bool) -> None:
        self._stalls.append(stall)
        at = stall.start + stall.duration
        for piece in _own_stall(stall):
            self._add(at, piece)
        if stall.start - self._held_until > _NO_IDLE_MS:
            self._held_since = stall.start
        self._held_until, kernel_wait = at, at - self._held_since if misses_kernel_wait else 0
        for delay in stall.delayed or ():
            time = TimeSamples(
                delayed_by={stall.route or "": stall.blocked * (delay.requests - (delay.route == stall.route))}
            )
            self._add(at, RouteFigures(delay.route, delayed=delay.first, time=time, kernel_wait=kernel_wait))

    def thread_routes(self) -> dict[Frame, str]:
        """The route that spent most time at each line that was seen in a thread."""
        spent = (
            (route, source, ms) for route, each in self._overall.items() for (_, source), ms in each.time.spent.items()
        )
        times = rank(
            ((source.site, route), ms) for route, source, ms in spent if source.kind == "thread" and source.site
        )
        return {site: route for (site, route), _ in reversed(times) if site}

    def view(self, now: float, counts_from: float, current: Stall | None, lag: LagView) -> RoutesView | None:
        ongoing = [*self._in_flight, *_own_stall(current)]
        if not self._overall and not ongoing and self._counted_since is None:
            return None
        whole_ms, since = max(now - (self._counted_since or counts_from), 1), now - WINDOW_MS
        recent = self._with_repeats([*(piece for at, piece in self._recent if at > since), *ongoing], since)
        recent_busy = self._busy and sum(ms for at, ms in self._recent_busy if at > since)
        recent_ms, overall = min(whole_ms, WINDOW_MS), (*self._overall.values(), *ongoing)
        return RoutesView(
            RouteSpan(recent_ms, now, recent, recent_busy, self._has_outcomes, _busy_ms(lag.recent)),
            RouteSpan(whole_ms, now, overall, self._busy, self._has_outcomes, _busy_ms(lag.overall)),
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

    def _recent_of(self, route: str, now: float) -> RouteFigures:
        pieces = (piece for at, piece in self._recent if piece.route == route and at > now - WINDOW_MS)
        recent = reduce(RouteFigures.plus, pieces, RouteFigures(route))
        return replace(recent, busy=recent.busy + recent.blocked, unprofiled=WINDOW_MS)

    def _with_repeats(self, pieces: list[RouteFigures], since: float) -> tuple[RouteFigures, ...]:
        """Adds the requests that a stall after `since` delayed, but that an earlier stall had already counted."""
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
    """The outcomes always add up to `requests`, even if the agent scaled and rounded each count separately."""
    failed = min(failed, requests)
    abandoned = min(abandoned, requests - failed)
    return Outcomes(requests - failed - abandoned, failed, abandoned)


def _own_stall(stall: Stall | None) -> list[RouteFigures]:
    if not (stall and stall.route):
        return []
    time = TimeSamples(
        stalled={running_at(stall.site if stall.certainty == "live" else None, stall.stack): stall.blocked}
    )
    return [RouteFigures(stall.route, stall_count=1, blocked=stall.blocked, time=time)]


def _busy_ms(figures: Figures) -> float:
    return (1 if figures.elu is None else figures.elu) * figures.watched

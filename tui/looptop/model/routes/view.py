"""Frozen views of a loop's routes. Times are milliseconds."""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from looptop.model.histogram import percentiles_of
from looptop.model.routes.time.samples import NO_SAMPLES, TimeSamples
from looptop.wire.messages import Count


class Latency(Struct, frozen=True):
    p50: float
    p99: float
    max: float
    mean: float


class Outcomes(Struct, frozen=True):
    """How many requests ended in each way."""

    ok: Count = 0
    failed: Count = 0
    abandoned: Count = 0  # the client left before an answer began

    def plus(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(self.ok + other.ok, self.failed + other.failed, self.abandoned + other.abandoned)


class RouteFigures(Struct, frozen=True):
    route: str
    requests: int = 0
    estimated: bool = False
    in_flight: int = 0
    busy: float = 0  # its time on the loop: its stalls, plus its other time in the profile
    stall_count: int = 0
    blocked: float = 0
    delayed: int = 0  # its requests that stalls held up, each counted once
    # How many requests took each time; unlike percentiles, these can be added up across workers.
    latencies: dict[float, int] = {}
    outcomes: Outcomes | None = Outcomes()  # None if an agent did not report them
    time: TimeSamples = NO_SAMPLES
    unprofiled: float = 0  # the loop's busy time that is not known to be any route's, and so may be this one's
    kernel_wait: float = 0  # the most that a request can have waited before its latency began

    def __deepcopy__(self, _: object) -> "RouteFigures":
        return self

    def plus(self, other: "RouteFigures") -> "RouteFigures":
        latencies = self.latencies | {ms: self.latencies.get(ms, 0) + times for ms, times in other.latencies.items()}
        return RouteFigures(
            self.route,
            self.requests + other.requests,
            self.estimated or other.estimated,
            self.in_flight + other.in_flight,
            self.busy + other.busy,
            self.stall_count + other.stall_count,
            self.blocked + other.blocked,
            self.delayed + other.delayed,
            latencies,
            self.outcomes and other.outcomes and self.outcomes.plus(other.outcomes),
            self.time.plus(other.time),
            self.unprofiled + other.unprofiled,
            max(self.kernel_wait, other.kernel_wait),
        )

    @property
    def cost(self) -> float:
        """Its time on the loop, and its threads' CPU time, for which they hold the GIL."""
        return max(self.blocked, self.busy) + sum(self.time.thread_cpu.values())

    @property
    def is_empty(self) -> bool:
        """As `(other)` is, once the requests that were in flight under that name have ended under their own."""
        return not (self.requests or self.latencies or self.in_flight or self.cost)

    def latency(self) -> Latency | None:
        return latency_of(self.latencies)


class RouteSpan(Struct, frozen=True):
    ms: float
    until: float
    # A route may have several pieces. In a piece, `busy` leaves out stalls, and `delayed` is not yet capped; see
    # routes().
    pieces: tuple[RouteFigures, ...]
    busy: float | None  # the loop's busy time while profiled, without the routes' stalls; None if never profiled
    has_outcomes: bool
    loop_busy: float = 0  # all of the loop's busy time in the span

    @property
    def since(self) -> float:
        return self.until - self.ms

    def routes(self, only: str | None = None) -> list[RouteFigures]:
        """Merges the pieces of each route.

        Estimates are capped: the routes cannot have used more time than the loop was busy, and a route cannot have more
        delayed requests than it had requests.
        """
        routes = merge_routes(each for each in self.pieces if only in (None, each.route))
        estimated = sum(each.busy for each in self.pieces)
        scale = min((self.busy or 0) / estimated, 1) if estimated else 1
        unprofiled = max(self.loop_busy - (self.busy or 0) - sum(each.blocked for each in self.pieces), 0)
        capped = (
            replace(
                each,
                unprofiled=unprofiled + (each.blocked if self.busy is None else 0),
                busy=0 if self.busy is None else each.busy * scale + each.blocked,
                delayed=min(each.delayed, each.requests + each.in_flight),
                outcomes=each.outcomes if self.has_outcomes else None,
            )
            for each in routes
        )
        return merge_routes(each for each in capped if not each.is_empty)


class RoutesView(Struct, frozen=True):
    recent: RouteSpan  # the last WINDOW_MS
    overall: RouteSpan


class RouteTotals(Struct, frozen=True):
    """Counters for metrics. They must never fall, so the estimate `busy` is not capped at the loop's busy time."""

    route: str
    blocked: float
    busy: float | None
    delayed: int
    requests: int
    outcomes: Outcomes | None
    latencies: dict[float, int]


def latency_of(latencies: Mapping[float, int]) -> Latency | None:
    if not latencies:
        return None
    longest = max(latencies)
    p50, p99 = (min(ms, longest) for ms in percentiles_of(latencies, 50, 99))
    return Latency(p50, p99, longest, sum(ms * times for ms, times in latencies.items()) / sum(latencies.values()))


def merge_routes(pieces: Iterable[RouteFigures]) -> list[RouteFigures]:
    """Each route once. Those that cost the loop most come first."""
    merged: dict[str, RouteFigures] = {}
    for piece in pieces:
        merged[piece.route] = merged[piece.route].plus(piece) if piece.route in merged else piece
    return sorted(merged.values(), key=lambda each: (-each.cost, -each.requests, each.route))

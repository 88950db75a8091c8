"""Times are milliseconds."""

from collections.abc import Iterable

from msgspec import Struct

from looptop.model.histogram import Histogram


class Latency(Struct, frozen=True):
    p50: float
    p99: float
    max: float


class RouteFigures(Struct, frozen=True):
    route: str
    requests: int = 0
    estimated: bool = False
    in_flight: int = 0
    busy: float = 0  # from the profile
    stall_count: int = 0
    blocked: float = 0
    delayed: int = 0  # its requests that stalls held up
    latencies: dict[float, int] = {}  # counts by time, so that those of workers can be added up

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
        )

    def latency(self) -> Latency | None:
        if not self.latencies:
            return None
        histogram, longest = Histogram(), max(self.latencies)
        for ms, times in self.latencies.items():
            histogram.add(ms, times)
        p50, p99 = (min(ms, longest) for ms in histogram.percentiles(50, 99))
        return Latency(p50, p99, longest)


class RouteSpan(Struct, frozen=True):
    ms: float
    pieces: tuple[RouteFigures, ...]  # a route may have several; see merge_routes


class RoutesView(Struct, frozen=True):
    recent: RouteSpan  # the last WINDOW_MS
    overall: RouteSpan
    is_profiled: bool  # if not, the routes' busy time is unknown


def merge_routes(pieces: Iterable[RouteFigures]) -> list[RouteFigures]:
    """Each route once. Those that cost the loop most come first."""
    merged: dict[str, RouteFigures] = {}
    for piece in pieces:
        merged[piece.route] = merged[piece.route].plus(piece) if piece.route in merged else piece
    return sorted(merged.values(), key=lambda each: (-max(each.blocked, each.busy), -each.requests, each.route))

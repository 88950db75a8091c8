from collections.abc import Iterator

from msgspec.structs import asdict

from looptop.formatting import count, duration, printable
from looptop.model.report import Report, Totals
from looptop.model.routes.view import RouteFigures, merge_routes
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.outputs.topics.parts import Json, MetricSpec, Series, section

METRICS: tuple[MetricSpec, ...] = (
    MetricSpec("route_blocked_seconds", "counter", "Time in the stalls that a route caused.", "route"),
    MetricSpec("route_busy_seconds", "counter", "The loop's time in a route: its stalls, and its profile.", "route"),
    MetricSpec("route_delayed_requests", "counter", "A route's requests that waited for a stall of others.", "route"),
)

_SUMMARY_ROUTES = 8


def loop_json(loop: LoopSnapshot, report: Report) -> Json:
    if loop.routes is None:
        return {"routes": None}
    span = loop.routes.overall
    return {"routes": [_route_json(figures, span.busy is not None) for figures in span.routes()]}


def _route_json(figures: RouteFigures, is_profiled: bool) -> Json:
    latency = figures.latency()
    return {
        "route": figures.route,
        "requests": figures.requests,
        "estimated": figures.estimated,
        "outcomes": figures.outcomes and asdict(figures.outcomes),
        "in_flight": figures.in_flight,
        "busy_ms": round(figures.busy, 2) if is_profiled else None,
        "stall_count": figures.stall_count,
        "blocked_ms": round(figures.blocked, 2),
        "delayed": figures.delayed,
        "latency_ms": {name: latency and getattr(latency, name) for name in ("p50", "p99", "max")},
    }


def all_routes(snapshot: Snapshot) -> list[RouteFigures]:
    return merge_routes(route for loop in snapshot.loops if loop.routes for route in loop.routes.overall.routes())


def summary(report: Report) -> Iterator[str]:
    return section("Routes", "routes", [_line(each) for each in all_routes(report.snapshot)[:_SUMMARY_ROUTES]], report)


def _line(each: RouteFigures) -> str:
    parts = [f"{'about ' if each.estimated else ''}{count(each.requests, 'request')}"]
    parts += [f"p99 {duration(latency.p99)}"] if (latency := each.latency()) else []
    parts += [f"busy for {duration(each.busy)}"] if each.busy else []
    parts += [f"blocked for {duration(each.blocked)} in {count(each.stall_count, 'stall')}"] if each.blocked else []
    parts += [f"{each.delayed:,} delayed by others"] if each.delayed else []
    parts += [f"{each.in_flight:,} in flight"] if each.in_flight else []
    return f"{printable(each.route)}: {', '.join(parts)}"


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    for each in totals.routes:
        yield Series("route_blocked_seconds", each.blocked / 1000, each.route)
        yield Series("route_busy_seconds", None if each.busy is None else each.busy / 1000, each.route)
        yield Series("route_delayed_requests", each.delayed, each.route)

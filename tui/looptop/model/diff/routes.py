"""The routes of two runs. The median is compared, since the slowest requests are the machine's as often as not."""

from collections import defaultdict

from looptop.model.diff.pair import Pair, direction
from looptop.model.diff.run import Route, Run
from looptop.model.diff.view import Change, RouteChange, RouteFigures

_FEWEST_REQUESTS = 5
_LATENCY_FACTOR = 3  # a queue multiplies the machine's own noise
_LEAST_DIFFERENCE_MS = 30


def compare_routes(pair: Pair) -> list[RouteChange]:
    if pair.before.requests is None or pair.after.requests is None:
        return []
    before, after = map(_figures, pair.runs)
    return [
        RouteChange(route, _change(before.get(route), after.get(route)), before.get(route), after.get(route))
        for route in after | before
    ]


def is_its_own(change: RouteChange) -> bool:
    """A route that waits for the stalls of others is slow or quick by chance, and those stalls are judged already."""
    return all(side and side.delayed * _LATENCY_FACTOR < side.requests for side in (change.before, change.after))


def _change(before: RouteFigures | None, after: RouteFigures | None) -> Change:
    if before is None or after is None:
        return Change.GONE if before else Change.NEW
    if before.p50_ms is None or after.p50_ms is None or min(before.requests, after.requests) < _FEWEST_REQUESTS:
        return Change.SAME
    if abs(after.p50_ms - before.p50_ms) < _LEAST_DIFFERENCE_MS:
        return Change.SAME
    return direction(before.p50_ms, after.p50_ms, _LATENCY_FACTOR)


def _figures(run: Run) -> dict[str, RouteFigures]:
    by_name: defaultdict[str, list[Route]] = defaultdict(list)
    for route in (route for loop in run.judged for route in loop.routes or ()):
        by_name[route.route].append(route)
    return {name: _joined(routes) for name, routes in by_name.items()}


def _joined(of_loops: list[Route]) -> RouteFigures:
    """Percentiles cannot be added up, so they are those of the loop that served the most."""
    latency = max(of_loops, key=lambda route: route.requests).latency_ms
    requests, delayed = sum(route.requests for route in of_loops), sum(route.delayed for route in of_loops)
    return RouteFigures(requests, latency.p50 if latency else None, latency.p99 if latency else None, delayed)

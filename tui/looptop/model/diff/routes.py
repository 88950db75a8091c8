"""The routes of two runs. The median is compared, since the slowest requests are the machine's as often as not."""

from collections import defaultdict

from looptop.model.diff.pair import Pair, direction
from looptop.model.diff.run import Route, Run
from looptop.model.diff.view import Change, RouteChange, RouteFigures

_FEWEST_REQUESTS = 5
# By the least difference in ms. A queue multiplies the machine's own noise, and most of all for a quick route.
_FACTORS = {30: 3, 10: 10}
_MOST_DELAYED_SHARE = 1 / 3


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
    return all(side and side.delayed < side.requests * _MOST_DELAYED_SHARE for side in (change.before, change.after))


def _change(before: RouteFigures | None, after: RouteFigures | None) -> Change:
    if before is None or after is None:
        return Change.GONE if before else Change.NEW
    if before.p50_ms is None or after.p50_ms is None or min(before.requests, after.requests) < _FEWEST_REQUESTS:
        return Change.SAME
    difference = abs(after.p50_ms - before.p50_ms)
    factor = next((factor for least, factor in _FACTORS.items() if difference >= least), None)
    return direction(before.p50_ms, after.p50_ms, factor) if factor else Change.SAME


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

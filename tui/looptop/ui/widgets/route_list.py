from collections.abc import Hashable, Sequence

from rich.segment import Segment

from looptop.formatting import UNKNOWN, count, duration, percent, printable, rate
from looptop.model.routes.rows import RouteRow, route_rows
from looptop.model.routes.time.split import Part, route_time
from looptop.model.routes.view import RouteFigures
from looptop.ui.headline import Headline
from looptop.ui.rows import Row, clip, route_column
from looptop.ui.view import View
from looptop.ui.widgets.feature_table import FeatureTable
from looptop.ui.widgets.route_parts import legend, time_bar
from looptop.ui.widgets.table import Order

_WIDE_FROM = 110
_NARROWEST_BAR, _WIDEST_BAR = 6, 40
_COUNT_COLUMNS = {"loop": 5, "stalls": 7, "delayed": 8}  # the last ones give way to long routes
_MAX_SPLIT = 60  # only this many routes are examined to decide which kinds the legend lists


class RouteList(FeatureTable[RouteRow]):
    EVERY_MS = EVERY_STALLED_MS = 1000
    FEATURES = ("routes", "time", "profile")

    _earlier: dict[str, RouteFigures] | None = None
    _has_abandoned = False  # the column takes room from the names, so it is there only when needed
    _times: dict[str, tuple[Part, ...] | None]

    def all_items(self, view: View) -> Sequence[RouteRow]:
        before = route_rows(view.loops_before, False) if view.before else None
        self._earlier = None if before is None else {row.figures.route: row.figures for row in before}
        rows = route_rows(view.loops, view.whole_run)
        self._has_abandoned = any(row.figures.outcomes and row.figures.outcomes.abandoned for row in rows)
        self._times = {row.figures.route: route_time(row.figures) for row in rows[:_MAX_SPLIT]}
        return rows

    def orders(self) -> Sequence[Order]:
        return [
            ("loop time", lambda row: row.figures.cost),
            ("latency", lambda row: each.mean if (each := row.figures.latency()) else 0),
            ("rate", lambda row: row.a_second),
            ("failures", lambda row: (each.failed + each.abandoned) if (each := row.figures.outcomes) else 0),
            ("delayed", lambda row: row.figures.delayed),
        ]

    def words(self, item: RouteRow) -> str:
        return item.figures.route

    def titles(self, view: View, order: str, items: Sequence[RouteRow]) -> tuple[str, str]:
        if not items:
            return f"Routes · {view.span}{view.scope}", ""
        estimated = " · ~ is an estimate" if any(row.figures.estimated for row in items) else ""
        kinds = legend(
            {part.kind for parts in filter(None, self._times.values()) for part in parts if part.ms > parts[0].ms / 20}
        )
        subtitle = " · ".join(filter(None, [kinds, count(len(items), "route")]))
        return f"Routes by {order} · {view.span}{view.scope}", subtitle + estimated

    def why_empty(self, view: View) -> str:
        if view.whole_run or not any(loop.routes for loop in view.loops):
            return "No request has been seen."
        return "No request in the last 10 s. Press h for the whole run."

    def key(self, item: RouteRow) -> Hashable:
        return item.figures.route

    def evidence_key(self, lead: Headline) -> Hashable:
        return lead.route

    def header(self, view: View, width: int) -> str:
        name, bar_width, counts = self._widths(width)
        wide = f"{'open':>6}{'p50':>9}" if width >= _WIDE_FROM else ""
        was = "" if self._earlier is None else f"{'was':>9}"
        outcomes = f"{'failed':>7}" + (f"{'aband.':>7}" if self._has_abandoned else "")
        time = "where the time goes" if bar_width >= 19 else "time"
        load = "".join(f"{title:>{each}}" for title, each in list(_COUNT_COLUMNS.items())[:counts])
        return f"{'route':<{name}}{'req/s':>7}{outcomes}{wide}{'p99':>9}{was}  {time:<{bar_width}}{load}"

    def row(self, item: RouteRow, view: View, width: int) -> Row:
        palette, figures, (name, bar_width, counts) = view.palette, item.figures, self._widths(width)
        latency = figures.latency()
        p50, p99 = (latency.p50, latency.p99) if latency else (None, None)
        times = [p50, p99] if width >= _WIDE_FROM else [p99]
        if self._earlier is not None:
            earlier = self._earlier.get(figures.route, RouteFigures("")).latency()
            times.append(earlier.p99 if earlier else None)
        failed, abandoned = (each.failed, each.abandoned) if (each := figures.outcomes) else (None, None)
        outcomes = (failed, palette.bad), (abandoned, palette.warn)
        parts = self._times[figures.route] if figures.route in self._times else route_time(figures)
        row = [
            Segment(route_column(printable(figures.route), name), palette.accent),
            Segment(f"{'~' * figures.estimated + rate(item.a_second):>7}"),
            *(
                Segment(
                    f"{_share(requests, figures.requests):>7}", style + palette.strong if requests else palette.muted
                )
                for requests, style in outcomes[: 1 + self._has_abandoned]
            ),
            Segment(f"{figures.in_flight:>6,}" if width >= _WIDE_FROM else ""),
            Segment("".join(f"{UNKNOWN if ms is None else duration(ms):>9}" for ms in times)),
            Segment("+ " if figures.kernel_wait and self._earlier is None else "  ", palette.warn),
            *time_bar(parts, bar_width, palette),
        ]
        load = [
            Segment(f"{percent(item.share):>5}", palette.strong),
            Segment(
                f"{figures.stall_count:>7,}", palette.bad + palette.strong if figures.stall_count else palette.muted
            ),
            Segment(f"{figures.delayed:>8,}", palette.warn + palette.strong if figures.delayed else palette.muted),
        ]
        return clip([*row, *load[:counts]], width)

    def _widths(self, width: int) -> tuple[int, int, int]:
        """Returns the widths of the route and of the bar, which gets what is left, and how many count columns fit."""
        room = width - 25 - 7 * self._has_abandoned - 15 * (width >= _WIDE_FROM) - 9 * (self._earlier is not None)
        wanted = max([12, *(len(row.figures.route) + 1 for row in self._items)])
        counts = list(_COUNT_COLUMNS.values())
        while len(counts) > 1 and wanted + _NARROWEST_BAR + sum(counts) > room:
            counts.pop()
        room -= sum(counts)
        name = min(wanted, max(room - _NARROWEST_BAR, 12))
        return name, min(max(room - name, 0), _WIDEST_BAR), len(counts)


def _share(requests: int | None, ended: int) -> str:
    """A percentage that never rounds a few requests down to 0, or nearly all up to 100%."""
    if requests is None or not ended:
        return UNKNOWN
    if requests in (0, ended):
        return "100%" if requests else "0"
    return "<1%" if requests < ended / 100 else percent(min(requests / ended, 0.99))

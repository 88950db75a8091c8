from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import pairwise

from rich.segment import Segment

from looptop.formatting import UNKNOWN, millis, percent, printable
from looptop.model.lab.comparison import speed_change
from looptop.model.lab.view import Run
from looptop.model.lag.view import Lag
from looptop.outputs.bars import bar
from looptop.ui.palette import Palette
from looptop.ui.rows import Row, fit, gap
from looptop.ui.view import View
from looptop.ui.widgets.lag_histogram import histogram_rows
from looptop.ui.widgets.row_list import RowList

_NAME = 16
_FIGURES = 38
_HISTOGRAM = 30
_REQUESTS = 13
_MORE_REQUESTS = 25
_SPEED_MARK = "*"
_COMPARED = 6
_SHORT_BAR = 1 / 3


class Runs(RowList[Run]):
    """Each scenario run with its own frozen figures. Choosing one shows its histogram above."""

    ALWAYS_CHOOSES = False
    EVERY_MS = 500
    EVERY_STALLED_MS = 1  # as often as the banner, which shows the same stall's length

    def is_due(self, view: View) -> bool:
        latest = [
            [(run.number, run.ended, run.requests) for run in runs[-1:]] for runs in (view.snapshot.runs, self._items)
        ]
        return super().is_due(view) or latest[0] != latest[1]

    def items(self, view: View) -> Sequence[Run]:
        starting = f" · starting {view.starting}" if view.starting else ""
        queued = f" · queued: {', '.join(view.queued)}" if view.queued else ""
        self.caption(printable(f"Runs{starting}{queued}"), _speed_note(view.snapshot.runs) or view.target.url or "")
        return view.snapshot.runs

    def key(self, item: Run) -> Hashable:
        return item.loop_id, item.number

    def when_empty(self, view: View) -> str:
        return "Press b to block the loop. Then press c and w: the same work in chunks, and in a worker."

    def header(self, view: View, width: int) -> str:
        bar_width, requests, histogram = _widths(width, view)
        figures = f"{'scenario':<{_NAME}}{'total':>10}{'max lag':>10} {'':<{bar_width}}{'beats':>11}{'ELU':>6}"
        more = f"{'p50':>10}{'req/s':>7}{'errors':>8}" if requests > _REQUESTS else ""
        return (
            figures
            + (f"{'request p99':>{_REQUESTS}}{more}" if requests else "")
            + ("   lag, 0.1 ms to 10 s" if histogram else "")
        )

    def row(self, item: Run, view: View, width: int) -> Row:
        palette, figures, threshold = view.palette, item.figures, view.snapshot.threshold
        name = Segment(fit(printable(item.scenario) + ("" if item.ended else " …"), _NAME), palette.accent)
        mark = _SPEED_MARK if any(item is after for _, after, _ in _speed_changes(self._items)) else " "
        start = [name, Segment(f"{millis(item.total):>10}"), Segment(mark, palette.warn)]
        if item.error:
            return [*start, Segment(f" ✗ {printable(item.error)}", palette.bad)]
        if figures.lag is None:
            return start
        bar_width, requests, histogram = _widths(width, view)
        longest = max(threshold, *(run.figures.lag.max for run in view.snapshot.runs if run.figures.lag))
        style = palette.for_lag(figures.lag.max, threshold)
        lag_bar = Segment(bar(figures.lag.max / longest, bar_width), style)
        if item.findings and figures.lag.max < longest * _SHORT_BAR:
            lag_bar = Segment(fit(f"■ {item.findings[0].rule}", bar_width), palette.bad + palette.strong)
        return [
            *start,
            Segment(f"{millis(figures.lag.max):>9} ", style + palette.strong),
            lag_bar,
            Segment(f"{f'{figures.seen}/{figures.expected}':>11}{percent(figures.elu):>6}"),
            *(_requests(item, requests, view) if requests else []),
            *([gap(3), *_small_histogram(figures.lag, palette, threshold)] if histogram else []),
        ]


@lru_cache(maxsize=64)
def _small_histogram(lag: Lag, palette: Palette, threshold_ms: float) -> Row:
    """Cached, since a run that has ended never changes."""
    return histogram_rows(lag, _HISTOGRAM, 1, palette, threshold_ms)[0]


def _speed_changes(runs: Sequence[Run]) -> list[tuple[Run, Run, str]]:
    pairs = pairwise(run for run in runs if run.speed)
    return [(before, after, change) for before, after in pairs if (change := speed_change(before, after))]


def _speed_note(runs: Sequence[Run]) -> str | None:
    """A note on the latest change in the machine's speed, among the last few runs."""
    for before, after, change in _speed_changes(runs[-_COMPARED:])[-1:]:
        return printable(f"{_SPEED_MARK} the machine was {change} for {after.scenario} than for {before.scenario}")
    return None


def _requests(run: Run, width: int, view: View) -> Row:
    palette, requests = view.palette, run.requests
    if requests is None:
        return [Segment(f"{UNKNOWN:>{_REQUESTS}}".ljust(width), palette.muted)]
    style = palette.for_lag(requests.p99, view.snapshot.threshold) + palette.strong
    if width == _REQUESTS:
        errors = f"✗{requests.errors} " if requests.errors else ""
        return [Segment(f"{errors + millis(requests.p99):>{_REQUESTS}}", style)]
    return [
        Segment(f"{millis(requests.p99):>{_REQUESTS}}", style),
        Segment(f"{millis(requests.p50):>10}{requests.count * 1000 / max(run.total, 1):>7,.0f}"),
        Segment(f"{requests.errors:>8,}", palette.bad if requests.errors else palette.muted),
    ]


def _widths(width: int, view: View) -> tuple[int, int, int]:
    """The widths of the bar, the request columns and the histogram."""
    room, requests = width - _NAME - _FIGURES, 0
    if any(run.requests for run in view.snapshot.runs):
        requests = _REQUESTS + (_MORE_REQUESTS if room >= 2 * _MORE_REQUESTS else 0)
    histogram = _HISTOGRAM if room - requests >= 2 * _HISTOGRAM - 5 else 0
    return max(room - requests - (histogram + 3 if histogram else 0), 1), requests, histogram

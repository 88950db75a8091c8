from rich.segment import Segment

from looptop.formatting import millis, percent, printable
from looptop.model.lab.comparison import stalls_during
from looptop.model.lab.view import Run
from looptop.ui.lab.choice import Choice
from looptop.ui.rows import Row, clip, flow, middle, paragraph
from looptop.ui.view import View
from looptop.ui.widgets.lag_histogram import histogram_rows, scale_labels
from looptop.ui.widgets.panel import Panel

_TALLEST_HISTOGRAM = 20


class Result(Panel):
    """The latest run of one scenario of the pair. Both sides are laid out alike, so that they can be compared."""

    EVERY_MS = 500

    def __init__(self, choice: Choice, side: int) -> None:
        super().__init__(classes="box")
        self._choice, self._side = choice, side

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        pair, runs, palette = self._choice.pair(view), self._choice.runs(view), view.palette
        if self._side >= len(pair):
            return []
        name, run = printable(pair[self._side].name), runs[self._side]
        if run is None or view.starting == pair[self._side].name:
            self.caption(name)
            state = "Queued." if pair[self._side].name in view.queued else "Not run yet."
            state = "Getting ready…" if view.starting == pair[self._side].name else state
            return middle([[Segment(state, palette.muted)]], width, height)
        values = " ".join(f"{printable(key)}={value:g}" for key, value in run.parameters.items())
        self.caption(f"{name} · {'measured' if run.ended else 'running…'}", values)
        head, lines = _head(run, view, width), _lines(run, view, width)
        both = [each for each in runs if each]
        head += [[]] * (max(len(_head(each, view, width)) for each in both) - len(head))
        most_lines = max(len(_lines(each, view, width)) for each in both)
        bars = min(max(height - len(head) - most_lines - 1, 1), _TALLEST_HISTOGRAM)
        if run.figures.lag and not run.error and (len(pair) > 1 or most_lines + len(head) + 2 <= height):
            lags = [each.figures.lag for each in both if each.figures.lag]
            head += histogram_rows(run.figures.lag, width, bars, palette, view.snapshot.threshold, lags)
            head.append(scale_labels(width, palette))
        room = max(height - len(head), 1)
        if len(lines) > room:
            self.caption(f"{name} · measured", "[ ] more lines")
        end = max(len(lines) + min(self._choice.scroll, 0), room)
        return [*head, *lines[end - room : end]]


def _head(run: Run, view: View, width: int) -> list[Row]:
    palette, figures, threshold = view.palette, run.figures, view.snapshot.threshold
    lag = figures.lag.max if figures.lag else None
    parts = [
        ("total", millis(run.total), palette.plain),
        ("max lag", millis(lag), palette.for_lag(lag or 0, threshold)),
        ("beats", f"{figures.seen}/{figures.expected}", palette.plain),
        ("ELU", percent(figures.elu), palette.plain),
    ]
    if requests := run.requests:
        parts += [
            ("request p50", millis(requests.p50), palette.for_lag(requests.p50, threshold)),
            ("p99", millis(requests.p99), palette.for_lag(requests.p99, threshold)),
        ]
        parts += [("errors", f"{requests.errors:,}", palette.bad)] if requests.errors else []
    said = [[Segment(f"{name} ", palette.muted), Segment(text, style + palette.strong)] for name, text, style in parts]
    diagnosis = [Segment("● no stall, no finding" if run.ended and not run.error else "", palette.good)]
    for stall in stalls_during(run, view.snapshot)[:1]:
        where = Segment(stall.where, palette.accent) if stall.site else Segment("no line to blame", palette.muted)
        diagnosis = [Segment(f"■ {stall.cause}  ", palette.bad + palette.strong), where]
    for finding in run.findings[:1]:
        where = Segment(finding.site.short if finding.site else "", palette.accent)
        diagnosis = [Segment(f"■ {finding.rule}  ", palette.bad + palette.strong), where]
    return [*flow(said[:4], width), *flow(said[4:], width), clip(diagnosis, width)]


def _lines(run: Run, view: View, width: int) -> list[Row]:
    palette = view.palette
    rows = [row for line in run.output for row in paragraph(printable(line), palette.plain, width)]
    if run.error:
        return [*rows, *paragraph(f"✗ {printable(run.error)}", palette.bad, width)]
    if run.result is not None and not rows:
        return [clip([Segment("result ", palette.muted), Segment(printable(run.result))], width)]
    return rows

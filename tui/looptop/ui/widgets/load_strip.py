from rich.segment import Segment
from rich.style import Style

from looptop.formatting import UNKNOWN, duration
from looptop.ui.rows import Row, join
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel


class LoadStrip(Panel):
    """The requests to the demo server, for as long as there are any."""

    EVERY_MS = 500

    def show(self, view: View, at_once: bool) -> None:
        self.set_class(view.snapshot.load is not None, "-on")
        super().show(view, at_once)

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        load, palette, threshold = view.snapshot.load, view.palette, view.snapshot.threshold
        if load is None:
            return []
        self.caption("Requests · 10 s")

        def figure(name: str, value: str, style: Style = palette.plain) -> Row:
            return [Segment(f"{name} ", palette.muted), Segment(value, style + palette.strong)]

        answered = UNKNOWN if load.answered_per_s is None else f"{load.answered_per_s:,.0f}"
        parts = [figure("load", f"{load.rate:,}/s"), figure("answered", f"{answered}/s")]
        if recent := load.recent:
            times = ("p50", recent.p50), ("p99", recent.p99)
            parts += [figure(name, duration(ms), palette.for_lag(ms, threshold)) for name, ms in times]
            parts.append(figure("errors", f"{recent.errors:,}", palette.bad if recent.errors else palette.plain))
        if load.longest_wait >= threshold:
            waiting = f" {load.waiting:,} waiting" + (
                f", for up to {duration(load.longest_wait)} " if width > 90 else " "
            )
            parts.append([Segment(waiting, palette.filled(palette.bad))])
        return [join(parts, width, 4 if width > 90 else 2)]

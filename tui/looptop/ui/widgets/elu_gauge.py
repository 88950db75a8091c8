import math

from rich.segment import Segment
from rich.style import Style

from looptop.formatting import percent
from looptop.model.lag.health import SLOW_ELU
from looptop.ui.palette import Palette
from looptop.ui.rows import Row, centre, large_number, spread
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel

_BUSY_ELU = 0.7


class EluGauge(Panel):
    """The share of time that the loop was not waiting for events."""

    EVERY_MS = 500

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        self.caption("ELU · 1 s")
        loop, palette = view.loop, view.palette
        elu = loop.lag.elu_now if loop else None
        style = _style(elu, palette)
        filled = math.ceil((elu or 0) * width)
        gauge = [Segment("■" * filled, style), Segment("·" * (width - filled), palette.faint)]
        recent, overall = (loop.lag.recent.elu, loop.lag.overall.elu) if loop else (None, None)
        longer = spread(
            [Segment("10 s ", palette.muted), Segment(percent(recent))],
            [Segment("all ", palette.muted), Segment(percent(overall))],
            width,
        )
        if height < 5:
            return [[Segment(percent(elu), style + palette.strong), Segment(" busy", palette.muted)], gauge, longer]
        return [*(centre(row, width) for row in large_number(percent(elu).rstrip("%"), "%", style)), gauge, longer]


def _style(elu: float | None, palette: Palette) -> Style:
    if elu is None:
        return palette.muted
    return palette.bad if elu > SLOW_ELU else palette.warn if elu > _BUSY_ELU else palette.good

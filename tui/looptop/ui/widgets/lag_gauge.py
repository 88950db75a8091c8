from rich.segment import Segment

from looptop.ui.big_digits import big
from looptop.ui.rows import Row, middle
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel
from looptop.words import UNKNOWN, count, duration


class LagGauge(Panel):
    """The worst lag of the last second, in large figures."""

    EVERY_MS = 500

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        self.caption("Max lag · 1 s")
        loop, palette = view.loop, view.palette
        lag = max((slot.lag for slot in loop.timeline.slots[-10:] if slot), default=None) if loop else None
        if loop is None or lag is None:
            return middle(big(UNKNOWN, "", palette.muted), width, height)
        number, unit = (f"{lag / 1000:.0f}", "s") if lag >= 59_500 else duration(lag).split()
        stalls = f"{count(loop.stall_count, 'stall')} so far"
        rows = big(number, unit, palette.for_lag(lag, view.snapshot.threshold))
        return middle([*rows, *([[]] * (height - 4)), [Segment(stalls, palette.muted)]], width, height)

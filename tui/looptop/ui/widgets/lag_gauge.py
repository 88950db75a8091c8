from rich.segment import Segment

from looptop.formatting import UNKNOWN, count, duration
from looptop.model.lag.view import SLOTS_PER_SECOND
from looptop.ui.rows import Row, large_number, middle
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel


class LagGauge(Panel):
    """The worst lag of the last second, in large figures."""

    EVERY_MS = 500
    EVERY_STALLED_MS = 1  # as often as the banner, which shows the same stall's length

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        self.caption("Max lag · 1 s")
        loop, palette = view.loop, view.palette
        last_second = loop.lag.timeline.slots[-SLOTS_PER_SECOND:] if loop else ()
        lag = max((slot.lag for slot in last_second if slot), default=None)
        if loop is None or lag is None:
            return middle(large_number(UNKNOWN, "", palette.muted), width, height)
        number, unit = (f"{lag / 1000:.0f}", "s") if lag >= 59_500 else duration(lag).split()
        stalls = f"{count(loop.stalls.count, 'stall')} so far"
        rows = large_number(number, unit, palette.for_lag(lag, view.snapshot.threshold))
        return middle([*rows, *([[]] * (height - 4)), [Segment(stalls, palette.muted)]], width, height)

"""Everything that is counted for one loop. A reset starts a new ledger."""

from looptop.model.pressure import Pressure
from looptop.model.stall_log import StallLog
from looptop.model.tally import Beat, Tally, Window
from looptop.model.timeline import TimelineBuilder
from looptop.model.trends import Trends


class Ledger:
    def __init__(self, interval_ms: float, counts_from: float) -> None:
        self.counts_from = counts_from
        self.overall = Tally(interval_ms)
        self.window = Window(interval_ms)
        self.timeline = TimelineBuilder(interval_ms)
        self.trends = Trends()
        self.pressure = Pressure()
        self.stalls = StallLog()

    def add(self, beat: Beat) -> None:
        self.overall.add(beat)
        self.window.add(beat)
        self.timeline.add(beat)
        self.trends.add(beat)

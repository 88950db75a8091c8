"""Everything that is counted for one loop. A reset starts a new ledger."""

from looptop.model.account import LAG_BOUNDS_MS, Totals, WholeRun
from looptop.model.events import ProcessReading
from looptop.model.history import HistoryBuilder
from looptop.model.pressure import Pressure
from looptop.model.snapshot import Cause, Stall
from looptop.model.stall_log import StallLog
from looptop.model.tally import Beat, Tally, Window
from looptop.model.timeline import TimelineBuilder
from looptop.model.trends import Trends
from looptop.wire.messages import Counters

_LONGEST_READING_MS = 1000


class Ledger:
    def __init__(self, interval_ms: float, counts_from: float) -> None:
        self.counts_from = counts_from
        self.overall = Tally(interval_ms)
        self.window = Window(interval_ms)
        self.timeline = TimelineBuilder(interval_ms)
        self.trends = Trends(interval_ms)
        self.pressure = Pressure()
        self.stalls = StallLog()
        self._history = HistoryBuilder()
        self._read_at = counts_from

    def add(self, beat: Beat) -> None:
        self.overall.add(beat)
        self.window.add(beat)
        self.timeline.add(beat)
        self.trends.add(beat)
        self._history.add(beat)

    def chart_reading(self, reading: ProcessReading) -> None:
        if reading.at >= self.counts_from:
            self._history.add_levels(reading.at, rss_bytes=reading.rss_bytes, connections=reading.connections)
            # CPU use is that of the time since the reading before.
            self._history.add_levels(max(self._read_at, reading.at - _LONGEST_READING_MS), cpu=reading.cpu)
            self._read_at = reading.at

    def chart_counters(self, counters: Counters) -> None:
        if counters.at >= self.counts_from:
            heap = counters.heap.used if counters.heap else None
            self._history.add_levels(counters.at, tasks=counters.tasks, handles=counters.handles, heap_bytes=heap)

    def totals(self) -> Totals:
        overall = self.overall
        return Totals(
            seen=overall.seen,
            expected=overall.expected,
            busy=None if overall.lacks_elu else overall.busy,
            blocked=self.stalls.blocked,
            lag_sum=overall.histogram.total_ms(),
            lags_up_to=overall.histogram.counts_up_to(LAG_BOUNDS_MS),
            stalls=dict(self.stalls.by_cause),
        )

    def whole_run(self, current: Stall | None) -> WholeRun:
        overdue = None
        if current and current.cause is not Cause.SUSPENDED:
            lag = current.duration
            overdue = Beat(current.start + lag, lag, lag, None if self.overall.lacks_elu else lag, 0, 0)
        return WholeRun(self._history.view(overdue), self.stalls.stacks(current))

"""Follows one process's memory, and judges whether it keeps growing. Sizes are bytes."""

from collections import deque
from statistics import linear_regression

from msgspec.structs import replace

from looptop.model.events import ProcessReading
from looptop.model.growth import Reading, Rise, steady_rise
from looptop.model.memory.floors import Floors
from looptop.model.memory.view import Growing, Limit, MemoryView
from looptop.wire.messages import Heap

_MB = 2**20
# The first finds 10 MB a second within 30 s, and the fifth 100 kB a second within an hour.
_SPANS_MS = (24_000, 60_000, 180_000, 600_000, 36 * 60_000, 6 * 3_600_000)
_LEAST_GROWTH = 128 * _MB  # in any span. A healthy server may take nearly as much to warm up.
_LEAST_SHARE_OF_LIMIT = 0.5  # growth by this share of the memory limit is enough too, if that is less
# A cache may take 15 s to fill. So growth is not lasting if most of it happened within that time, plus one step.
_FILLING_MS, _FILLING_SHARE = 17_000, 0.75
# V8 lets garbage pile up for minutes, which looks like a leak. So the heap's growth counts only once it has survived a
# full collection, unless it is too fast to wait for one, or has lasted too long.
_TOO_FAST = 8 * _MB  # a second
_TOO_LONG_MS = 30 * 60_000
_SURVIVING_SHARE = 1 / 3
_ABOVE_EARLIER_PEAK = 1.1
_HEAP_AGE_MS = 1200  # a heap's figures may be this old when they are sent, and a stall may have filled it meanwhile
_LATEST_SIZES = 16  # more than are read in that time
_TREND_MS, _SHORTEST_TREND_MS, _TREND_STEP_MS = 60_000, 2000, 900


class MemoryState:
    def __init__(self, counts_from: float) -> None:
        self.reading: ProcessReading | None = None
        self.heap: Heap | None = None
        self._rss_at_heap_reading: float | None = None
        self._gained_since = 0.0  # the most that the resident set has been above that
        self._latest_sizes: deque[Reading] = deque(maxlen=_LATEST_SIZES)  # of the resident set
        self._survived: Reading | None = None  # what the last full collection left in the heap
        self.reset(counts_from)

    def reset(self, counts_from: float) -> None:
        self.view: MemoryView | None = None
        self._counts_from = counts_from
        self._forget_levels()
        self._heap_floors = {span: Floors(span) for span in _SPANS_MS}

    @property
    def heap_limit(self) -> int | None:
        return (self.heap.old_limit or self.heap.limit) if self.heap else None

    @property
    def heap_estimate(self) -> float | None:
        """The last reading of the heap, plus all that the process has gained since. A stalled loop cannot read it."""
        return self.heap.used + self._gained_since if self.heap else None

    def add_reading(self, reading: ProcessReading) -> None:
        if reading.rss_bytes is None:
            return
        if self.reading is None:
            self._forget_levels()  # they were the heap's
        self.reading = reading
        self._latest_sizes.append(Reading(reading.at, reading.rss_bytes))
        self._rss_at_heap_reading = self._rss_at_heap_reading or reading.rss_bytes
        self._gained_since = max(self._gained_since, reading.rss_bytes - self._rss_at_heap_reading)
        self._add_level(Reading(reading.at, reading.rss_bytes))

    def add_heap(self, at: float, heap: Heap) -> None:
        if heap.live is not None and self.heap and heap.live != self.heap.live:
            self._survived = Reading(at, heap.live)
        if heap != self.heap:  # while a loop is stalled, its agent repeats the last figures
            self._count_gain_from(at - _HEAP_AGE_MS)
        self.heap = heap
        if at >= self._counts_from:
            for floors in self._heap_floors.values():
                floors.add(Reading(at, heap.used))
        if self.reading is None:
            self._add_level(Reading(at, heap.used))

    def _count_gain_from(self, at: float) -> None:
        latest = self._latest_sizes
        while len(latest) > 1 and latest[1].at <= at:
            latest.popleft()
        self._rss_at_heap_reading = latest[0].size if latest else None
        self._gained_since = max((each.size - latest[0].size for each in latest), default=0)

    def _forget_levels(self) -> None:
        self._floors = {span: Floors(span) for span in _SPANS_MS}
        self._recent: deque[Reading] = deque()
        self._rises: dict[int, Rise | None] = {}  # by span
        self._growing: Growing | None = None
        self._peak = self._given_back_from = 0.0

    def _add_level(self, level: Reading) -> None:
        if level.at < self._counts_from:
            return
        self._peak = max(self._peak, level.size)
        if not self._recent or level.at - self._recent[-1].at >= _TREND_STEP_MS:
            self._recent.append(level)
        while level.at - self._recent[0].at > _TREND_MS:
            self._recent.popleft()
        if ended := [span for span, floors in self._floors.items() if floors.add(level)]:
            self._judge(ended, level)
        span_ms = self._recent[-1].at - self._recent[0].at
        self.view = MemoryView(round(level.size), round(self._peak), self._trend(span_ms), span_ms, self._growing)

    def _trend(self, span_ms: float) -> float | None:
        if span_ms < _SHORTEST_TREND_MS:
            return None
        return linear_regression([each.at / 1000 for each in self._recent], [each.size for each in self._recent]).slope

    def _judge(self, spans: list[int], level: Reading) -> None:
        old = self._growing
        if old and level.size < (old.before + old.after) / 2:
            # Most of the growth was given back, so it was garbage or one large job. Do not report growth to that peak
            # again.
            self._given_back_from, self._rises = max(self._given_back_from, self._peak), {}
        self._rises |= {span: self._lasting_rise(span) for span in spans}
        for span in _SPANS_MS:
            if rise := self._rises.get(span):
                self._growing = Growing(rise.first.size, rise.last.size, rise.ms, self._nearest_limit(span, rise))
                return
        self._growing = old and replace(old, is_open=False)

    def _lasting_rise(self, span: int) -> Rise | None:
        readings = self._floors[span].readings
        if (rise := steady_rise(readings, span)) is None:
            return None
        limits = filter(None, [self.heap_limit, self.reading.memory_limit if self.reading else None])
        if rise.amount < min([_LEAST_GROWTH, *(limit * _LEAST_SHARE_OF_LIMIT for limit in limits)]):
            return None
        inside = [each for each in readings if each.at >= rise.first.at]
        quickest = max(b.size - a.size for a in inside for b in inside if 0 <= b.at - a.at <= _FILLING_MS)
        if quickest > rise.amount * _FILLING_SHARE or rise.last.size < self._given_back_from * _ABOVE_EARLIER_PEAK:
            return None
        goes_on = self._growing is not None and self._growing.is_open
        return rise if goes_on or not self._may_be_garbage(span, rise) else None

    def _may_be_garbage(self, span: int, rise: Rise) -> bool:
        heap = self._heap_floors[span].rise_since(rise.first.at)
        if heap is None or heap.amount < rise.amount / 2 or rise.per_second >= _TOO_FAST or rise.ms >= _TOO_LONG_MS:
            return False
        survived = self._survived
        if survived is None or survived.at < rise.first.at + rise.ms * _SURVIVING_SHARE:
            return True
        return survived.size - heap.first.size < heap.amount * _SURVIVING_SHARE

    def _nearest_limit(self, span: int, rise: Rise) -> Limit | None:
        limits, reading = [], self.reading
        heap = self._heap_floors[span].rise_since(rise.first.at)
        if self.heap and self.heap_limit and heap and heap.amount >= rise.amount / 4:
            room = max(self.heap_limit - self.heap.used, 0)
            limits.append(Limit("heap", self.heap_limit, room * 1000 / heap.per_second))
        if reading and reading.memory_limit and reading.memory_room is not None:
            limits.append(Limit("cgroup", reading.memory_limit, reading.memory_room * 1000 / rise.per_second))
        return min(limits, key=lambda limit: limit.left_ms, default=None)

"""An HDR histogram of lag that counts the heartbeats a late one swallowed, and can forget them again."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import accumulate, pairwise

from hdrh.histogram import HdrHistogram

from looptop.model.snapshot import Lag

BINS_A_DECADE = 12
# From 0.1 ms to 10 s. The first and the last bin also take what lies beyond.
BIN_EDGES_MS = tuple(10 ** (step / BINS_A_DECADE - 1) for step in range(5 * BINS_A_DECADE + 1))

_UNITS_A_MS = 100
_LONGEST_MS = 30 * 24 * 3600 * 1000
_PRECISION = 0.005
_MAX_WAITING = 8192


def _new_histogram() -> HdrHistogram:
    return HdrHistogram(1, _LONGEST_MS * _UNITS_A_MS, 2)


@cache
def _bin_ends() -> list[int]:
    """For each bin but the last, the last of the histogram's counters that falls in it."""
    histogram = _new_histogram()
    counters, value_of = range(histogram.counts_len), histogram.get_value_from_index
    return [bisect_left(counters, round(edge * _UNITS_A_MS), key=value_of) - 1 for edge in BIN_EDGES_MS[1:-1]]


@cache
def _counter_floors() -> list[int]:
    histogram = _new_histogram()
    return [histogram.get_value_from_index(counter) for counter in range(histogram.counts_len)]


@lru_cache(maxsize=4)  # every frame adds the stall that is going on to several histograms, and takes it back
def _spread(lag_ms: float, interval_ms: float) -> tuple[list[tuple[int, int]], int, int]:
    """The counters that a late beat and those it swallowed fall in, how many beats they are, and their sum."""
    floors, places, total_units = _counter_floors(), [], 0
    left = beats = int(lag_ms // interval_ms) + 1
    while left:
        # Beats that the histogram cannot tell apart go in together, so an hour's stall is as cheap as a minute's.
        together = min(left, max(1, int(lag_ms * _PRECISION / interval_ms)))
        units = round(min(lag_ms, _LONGEST_MS) * _UNITS_A_MS)
        places.append((bisect_right(floors, units) - 1, together))
        total_units += units * together
        left -= together
        lag_ms = max(lag_ms - together * interval_ms, 0)
    return places, beats, total_units


class LagHistogram:
    def __init__(self, interval_ms: float) -> None:
        self._interval_ms = interval_ms
        self._histogram = _new_histogram()
        self._total_units = 0
        self._waiting: Counter[float] = Counter()  # gaps repeat, so each is recorded once, when somebody looks

    def __deepcopy__(self, _: object) -> "LagHistogram":
        twin = LagHistogram(self._interval_ms)
        twin._histogram.counts[:] = self._histogram.counts[:]
        twin._histogram.total_count = self._histogram.total_count
        twin._total_units, twin._waiting = self._total_units, self._waiting.copy()
        return twin

    def add_gaps(self, gaps: Iterable[float], times: int = 1) -> None:
        if times > 0:
            self._waiting.update(gaps)
        else:
            self._waiting.subtract(gaps)
        if len(self._waiting) > _MAX_WAITING:
            self._catch_up()

    def add(self, lag_ms: float, times: int = 1) -> None:
        """-1 times takes back exactly what the same lag added."""
        places, beats, units = _spread(lag_ms, self._interval_ms)
        counts = self._histogram.counts
        for counter, together in places:
            counts[counter] += times * together
        self._histogram.total_count += times * beats
        self._total_units += times * units

    def total_ms(self) -> float:
        self._catch_up()
        return self._total_units / _UNITS_A_MS

    def counts_up_to(self, bounds_ms: Iterable[float]) -> tuple[int, ...]:
        self._catch_up()
        histogram = self._histogram
        counters, below = range(histogram.counts_len), [0, *accumulate(histogram.counts[:])]
        ends = (bisect_left(counters, ms * _UNITS_A_MS + 1, key=histogram.get_value_from_index) for ms in bounds_ms)
        return tuple(below[end] for end in ends)

    def summarize(self, max_ms: float) -> Lag | None:
        """The caller knows the exact maximum, which the histogram rounds and cannot take back."""
        self._catch_up()
        histogram = self._histogram
        if not histogram.total_count:
            return None
        top = bisect_left(range(histogram.counts_len), max_ms * _UNITS_A_MS + 1, key=histogram.get_value_from_index)
        # One pass in C. The library's own iterators take milliseconds, which is too slow for every frame.
        below = list(accumulate(histogram.counts[: min(top + 1, histogram.counts_len)]))

        def percentile(share: int) -> float:
            counter = bisect_left(below, histogram.get_target_count_at_percentile(share))
            value = histogram.get_highest_equivalent_value(histogram.get_value_from_index(counter))
            return min(float(value) / _UNITS_A_MS, max_ms)

        totals = [0, *(below[min(end, len(below) - 1)] for end in _bin_ends()), below[-1]]
        bins = tuple(after - before for before, after in pairwise(totals))
        return Lag(percentile(50), percentile(90), percentile(99), max_ms, bins)

    def _catch_up(self) -> None:
        counts, floors, interval_ms = self._histogram.counts, _counter_floors(), self._interval_ms
        for gap, times in self._waiting.items():
            if (lag_ms := gap - interval_ms) >= interval_ms:
                self.add(lag_ms, times)
            else:  # it swallowed none, like nearly all
                units = round(lag_ms * _UNITS_A_MS) if lag_ms > 0 else 0
                counts[bisect_right(floors, units) - 1] += times
                self._histogram.total_count += times
                self._total_units += times * units
        self._waiting.clear()

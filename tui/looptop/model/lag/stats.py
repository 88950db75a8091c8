"""Lag, ELU and heartbeat counts over any set of beats."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from looptop.model.histogram import Histogram
from looptop.model.lag.beats import Beat
from looptop.model.lag.view import BIN_EDGES_MS, LAG_BOUNDS_MS, Figures, Lag, LagTotals

_MAX_UNRECORDED_GAPS = 200
_PRECISION = 0.005
_LONG_GAP_MS = 300
_INNER_BIN_TOPS_MS = tuple(edge - 0.01 for edge in BIN_EDGES_MS[1:-1])  # an edge belongs to the bin above it


class BeatStats:
    def __init__(self, interval_ms: float) -> None:
        self.max_lag = 0.0
        self._interval_ms = interval_ms
        self._seen = self._expected = 0
        self._busy = self._measured = self._watched = 0.0
        self._histogram = Histogram()
        # The same gaps come again and again, so they are counted here and recorded in bulk.
        self._unrecorded: Counter[float] = Counter()

    @property
    def lacks_elu(self) -> bool:
        return self._expected > 0 and self._measured == 0

    def add(self, beat: Beat) -> None:
        self._unrecorded.update(gaps_of(beat, self._interval_ms))
        self._seen += beat.seen
        self._expected += beat.expected
        self._watched += beat.gap * beat.is_watched
        self.max_lag = max(self.max_lag, beat.lag)
        if beat.busy is not None:
            self._busy += beat.busy
            self._measured += beat.gap
        if len(self._unrecorded) > _MAX_UNRECORDED_GAPS:
            self._record()

    def figures(self, more: Iterable[Beat] = ()) -> Figures:
        """Returns the figures as they would be with `more` added. Later figures do not include `more`."""
        stats = BeatStats(self._interval_ms)
        vars(stats).update(vars(self), _histogram=self._record().copy(), _unrecorded=Counter())
        for beat in more:
            stats.add(beat)
        lag = lag_of(stats._record(), stats.max_lag)
        return Figures(lag, share(stats._busy, stats._measured), stats._seen, stats._expected, stats._watched)

    def totals(self) -> LagTotals:
        histogram = self._record()
        busy = None if self.lacks_elu else self._busy
        lags_up_to = tuple(histogram.counts_up_to(LAG_BOUNDS_MS))
        return LagTotals(self._seen, self._expected, busy, histogram.sum_ms, lags_up_to)

    def _record(self) -> Histogram:
        record_gaps(self._histogram, self._unrecorded, self._interval_ms)
        self._unrecorded.clear()
        return self._histogram


def gaps_of(beat: Beat, interval_ms: float) -> tuple[float, ...]:
    return beat.gaps or ((beat.lag + interval_ms,) if beat.expected else ())


def record_gaps(histogram: Histogram, gaps: Counter[float], interval_ms: float) -> None:
    """Adds the lags of these gaps between heartbeats. A negative count takes them out again."""
    for gap, times in gaps.items():
        if gap < 2 * interval_ms:
            histogram.add(max(gap - interval_ms, 0), times)
        elif times and gap > _LONG_GAP_MS:
            histogram.add_all(_histogram_of_stall(gap - interval_ms, interval_ms), times)
        elif times:
            _add_with_missed_beats(histogram, gap - interval_ms, interval_ms, times)


def lag_of(histogram: Histogram, max_lag: float) -> Lag | None:
    if not histogram.count:
        return None
    # The histogram rounds up, and the exact maximum is known.
    p50, p90, p99 = (min(value, max_lag) for value in histogram.percentiles(50, 90, 99))
    below = [0, *histogram.counts_up_to(_INNER_BIN_TOPS_MS), histogram.count]
    return Lag(p50, p90, p99, max_lag, tuple(after - before for before, after in pairwise(below)))


@lru_cache(maxsize=16)
def _histogram_of_stall(lag_ms: float, interval_ms: float) -> Histogram:
    """Cached, since a long stall takes hundreds of steps to add, and each redraw adds it to several histograms."""
    histogram = Histogram()
    _add_with_missed_beats(histogram, lag_ms, interval_ms, 1)
    return histogram


def _add_with_missed_beats(histogram: Histogram, lag_ms: float, interval_ms: float, times: int) -> None:
    """Records a late beat, and also each beat that would have fired while the loop was blocked.

    HdrHistogram's record_corrected_value does this too, but with one step for each missed beat. That is 360,000 steps
    at every redraw for a stall of an hour, so here beats whose lags are within _PRECISION are recorded together.
    """
    left = int(lag_ms // interval_ms) + 1
    while left:
        alike = min(left, max(1, int(lag_ms * _PRECISION / interval_ms)))
        histogram.add(lag_ms, alike * times)
        left -= alike
        lag_ms = max(lag_ms - alike * interval_ms, 0)


def share(part: float, whole: float) -> float | None:
    return min(max(part / whole, 0), 1) if whole > 0.001 else None

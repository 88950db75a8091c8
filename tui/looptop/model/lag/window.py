"""The beats of the last 10 s. A stall counts in full until its end is more than 10 s old."""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter

from looptop.model.histogram import Histogram
from looptop.model.lag.beats import Beat
from looptop.model.lag.stats import gaps_of, lag_of, record_gaps, share
from looptop.model.lag.view import WINDOW_MS, Figures


class Window:
    def __init__(self, interval_ms: float) -> None:
        self._interval_ms = interval_ms
        self._beats: deque[Beat] = deque()
        # The beats of the latest figures, by id, and their lags. From one frame to the next only a few of them change.
        self._recorded: dict[int, Beat] = {}
        self._histogram = Histogram()

    def add(self, beat: Beat) -> None:
        self._beats.append(beat)
        while self._beats[0].at <= beat.at - WINDOW_MS:
            self._beats.popleft()

    def figures(self, more: Sequence[Beat]) -> Figures:
        """Returns the figures as they would be with `more` added. Later figures do not include `more`."""
        if beats := [*self._beats, *more]:
            del beats[: bisect_right(beats, beats[-1].at - WINDOW_MS, key=attrgetter("at"))]
        before, recorded = self._recorded, dict(zip(map(id, beats), beats, strict=True))
        gaps = self._count_gaps(recorded[key] for key in recorded.keys() - before.keys())
        gaps.subtract(self._count_gaps(before[key] for key in before.keys() - recorded.keys()))
        record_gaps(self._histogram, gaps, self._interval_ms)
        self._recorded = recorded
        lag = lag_of(self._histogram, max(map(attrgetter("lag"), beats), default=0))
        seen, expected = (sum(map(attrgetter(name), beats)) for name in ("seen", "expected"))
        watched = sum([beat.gap for beat in beats if beat.is_watched])
        return Figures(lag, self.elu(WINDOW_MS, more), seen, expected, watched)

    def elu(self, span_ms: float, more: Sequence[Beat]) -> float | None:
        """The ELU of exactly the last `span_ms`. A stall that began earlier counts only in part, so it fades out."""
        busy = measured = 0.0
        for beat in reversed([*self._beats, *more]):
            if beat.busy is not None:
                if measured + beat.gap >= span_ms:
                    return share(busy + beat.busy * (span_ms - measured) / beat.gap, span_ms)
                busy, measured = busy + beat.busy, measured + beat.gap
        return share(busy, measured)

    def _count_gaps(self, beats: Iterable[Beat]) -> Counter[float]:
        return Counter(chain.from_iterable(gaps_of(beat, self._interval_ms) for beat in beats))

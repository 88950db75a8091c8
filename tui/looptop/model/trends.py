"""How lag and load move over time. Whatever was once seen is remembered, for the findings."""

from collections import deque
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import median, quantiles
from typing import NamedTuple

from looptop.model.health import SLOW_ELU
from looptop.model.tally import Beat

_POINT_MS = 1000
_POINTS = 120
_NOTICEABLE_MS = 5
_STEP_SIDE = 8  # points on each side of a step
_CREEP_PARTS = 5
_TURNING_BEATS = 4  # with fewer in a second, the loop is stuck rather than overloaded


class Change(NamedTuple):
    before: float
    after: float
    span: float  # how long the growth took, or the new level has lasted


class Overload(NamedTuple):
    elu: float
    span: float


class Trends:
    def __init__(self, interval_ms: float) -> None:
        self._interval_ms = interval_ms
        self.creep: Change | None = None
        self.step: Change | None = None
        self.overload: Overload | None = None
        self._second: list[Beat] = []
        self._second_ms = 0.0
        self._busy_ms = self._busy_span = 0.0
        # Mean lag: by the second lately, and ever coarser over the whole run.
        self._recent: deque[float] = deque(maxlen=_POINTS)
        self._whole: list[float] = []
        self._gathering: list[float] = []
        self._seconds_a_point = 2

    def add(self, beat: Beat) -> None:
        self._second.append(beat)
        self._second_ms += beat.gap
        if self._second_ms + (beat.gap / 2 if beat.gaps else 0) >= _POINT_MS:  # to the nearest batch
            self._note_load()
            self._note_lag()
            self._second, self._second_ms = [], 0

    def _note_load(self) -> None:
        busy = sum(beat.busy or 0 for beat in self._second)
        if busy / self._second_ms > SLOW_ELU and sum(beat.seen for beat in self._second) >= _TURNING_BEATS:
            self._busy_ms, self._busy_span = self._busy_ms + busy, self._busy_span + self._second_ms
            if self.overload is None or self._busy_span > self.overload.span:
                self.overload = Overload(self._busy_ms / self._busy_span, self._busy_span)
        else:
            self._busy_ms = self._busy_span = 0

    def _note_lag(self) -> None:
        # The beats that one swallowed were, on average, half as late as it was.
        total = sum(beat.lag * (beat.expected + 1) / 2 for beat in self._second if beat.expected and not beat.gaps)
        interval = self._interval_ms
        gaps = [gap for beat in self._second for gap in beat.gaps if gap > interval]
        total += sum([(gap - interval) * (gap // interval + 1) for gap in gaps]) / 2
        mean = total / max(sum(beat.expected for beat in self._second), 1)
        self._recent.append(mean)
        self._judge(list(self._recent), _POINT_MS)
        self._gathering.append(mean)
        if len(self._gathering) == self._seconds_a_point:
            self._whole.append(median(self._gathering))
            self._gathering = []
            if len(self._whole) * self._seconds_a_point > _POINTS:
                self._judge(self._whole, self._seconds_a_point * _POINT_MS)
            if len(self._whole) == _POINTS:
                self._whole = [(a + b) / 2 for a, b in zip(self._whole[::2], self._whole[1::2], strict=True)]
                self._seconds_a_point *= 2

    def _judge(self, points: Sequence[float], point_ms: float) -> None:
        # Both end high, which is cheap to rule out.
        lowest = min(points)
        if median(points[-(len(points) // _CREEP_PARTS) :]) >= lowest + _NOTICEABLE_MS:
            self.creep = _longer(self.creep, _find_creep(points, point_ms))
        if median(points[-3:]) >= lowest + _NOTICEABLE_MS / 2:
            self.step = _longer(self.step, _find_step(points, point_ms))


def _longer(old: Change | None, new: Change | None) -> Change | None:
    return new if new and (old is None or new.span >= old.span) else old


def _find_creep(points: Sequence[float], point_ms: float) -> Change | None:
    size = len(points) // _CREEP_PARTS
    if size < 2:
        return None
    first = len(points) - size * _CREEP_PARTS
    levels = [median(points[start : start + size]) for start in range(first, len(points), size)]
    rise = levels[-1] - levels[0]
    if rise < max(_NOTICEABLE_MS, levels[0]):
        return None
    shares = [(after - before) / rise for before, after in pairwise(levels)]
    steady = sum(share >= 0.1 for share in shares) >= 3 and min(shares) > -0.05 and max(shares) < 0.65
    return Change(levels[0], levels[-1], len(points) * point_ms) if steady else None


def _find_step(points: Sequence[float], point_ms: float) -> Change | None:
    total = len(points)
    if total < 2 * _STEP_SIDE:
        return None
    # By rank, so that one long stall does not draw the split to itself.
    ranks = {value: rank for rank, value in enumerate(sorted(points))}
    sums = list(accumulate((ranks[value] for value in points), initial=0))
    split = max(range(1, total), key=lambda at: at * sums[-1] / total - sums[at])
    before, after = points[:split], points[split:]
    if min(len(before), len(after)) < _STEP_SIDE:
        return None
    low, high = median(before), median(after)
    apart = quantiles(after)[0] >= max(2 * quantiles(before)[2], low + _NOTICEABLE_MS)
    sudden = median(after[:3]) - median(before[-3:]) >= 0.7 * (high - low)
    lasting = median(after[-3:]) >= (low + high) / 2
    return Change(low, high, len(after) * point_ms) if apart and sudden and lasting else None

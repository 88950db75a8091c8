"""Whether a group of waits keeps growing while its old members stay."""

from itertools import pairwise
from typing import NamedTuple

_SPANS_MS = (6000, 60_000, 300_000)  # a quick leak shows in the first, and one that comes in bursts in a later one
_PARTS = 3  # of a span, each of which must grow
_FINE_MS = 12_000  # older readings are thinned
_COARSE_STEP_MS = 10_000
_NOISE_MARGIN = 4  # a count that goes up and down must grow by this many times its largest fall
_AGEING_SHARE = 0.9  # the longest wait grows as fast as the clock only if its waiter stays
_TREND_MS = 10_000


class _Reading(NamedTuple):
    at: float
    size: int
    longest: float


class Growth:
    def __init__(self) -> None:
        self._readings: list[_Reading] = []

    def add(self, at: float, size: int, longest: float) -> None:
        kept: list[_Reading] = []
        for each in self._readings:
            is_spaced = not kept or each.at - kept[-1].at >= _COARSE_STEP_MS
            if at - 2 * _SPANS_MS[-1] < each.at < at and (is_spaced or each.at > at - _FINE_MS):
                kept.append(each)
        self._readings = [*kept, _Reading(at, size, longest)]

    def rate(self) -> float | None:
        """How many more there are each second, over the last _TREND_MS."""
        last = self._readings[-1]
        first = self._before(last.at - _TREND_MS) or self._readings[0]
        return (last.size - first.size) * 1000 / (last.at - first.at) if last.at > first.at else None

    def is_steady(self) -> bool:
        return any(map(self._grew_throughout, _SPANS_MS))

    def _grew_throughout(self, span_ms: float) -> bool:
        readings = [self._readings[-1]]
        while len(readings) <= _PARTS:
            if (earlier := self._before(readings[0].at - span_ms / _PARTS * _AGEING_SHARE)) is None:
                return False
            readings.insert(0, earlier)
        first, last = readings[0], readings[-1]
        oldest_stayed = last.longest - first.longest >= (last.at - first.at) * _AGEING_SHARE
        if not oldest_stayed or any(before.size >= after.size for before, after in pairwise(readings)):
            return False
        lately = (each.size for each in self._readings if each.at >= first.at - span_ms)
        largest_fall = max(before - after for before, after in pairwise(lately))
        return last.size - first.size > largest_fall * _NOISE_MARGIN

    def _before(self, at: float) -> _Reading | None:
        return next((each for each in reversed(self._readings) if each.at <= at), None)

"""Notices when an app works in step with the kernel's tick, as under a load of exactly 100 requests a second.

A CPU timer fires only at a kernel tick, whatever time it is set for. So it keeps finding such an app at the same few
points of its cycle. 7 ms in one function and 3 ms in another then read as 60/40 or 80/20, and more samples do not help.
"""

from collections import Counter
from collections.abc import Hashable

_CYCLE_MS = 200  # a whole number of ticks, and of requests at any rate that is a multiple of five a second
_MIN_PAIRS = 100
_MAX_SAMPLES = 400  # the count starts again after this many, since the app's rhythm may change
# If two random samples differ less often than this, nearly all have one stack, and too few differ to judge by.
_MIN_DISAGREEMENT = 0.15
_IN_STEP_SHARE = 0.4  # the app is in step if samples from one moment differ at most this share as often as random ones


class Rhythm:
    """Compares samples that were taken at the same moment of different cycles.

    If they have the same stack far more often than any two samples do, the app is in step with the tick.
    """

    def __init__(self) -> None:
        self._samples: Counter[tuple[int, Hashable]] = Counter()

    def add(self, at: float, place: Hashable) -> None:
        self._samples[round(at) % _CYCLE_MS, place] += 1

    def is_in_step(self) -> bool:
        samples = self._samples.copy()
        if samples.total() > _MAX_SAMPLES:
            self._samples.clear()
        moments: Counter[Hashable] = Counter()
        places: Counter[Hashable] = Counter()
        for (moment, place), count in samples.items():
            moments[moment] += count
            places[place] += count
        if (pairs := _count_pairs(*moments.values())) < _MIN_PAIRS:
            return False
        disagreement = 1 - _count_pairs(*samples.values()) / pairs
        by_chance = 1 - _count_pairs(*places.values()) / _count_pairs(samples.total())
        return by_chance >= _MIN_DISAGREEMENT and disagreement <= by_chance * _IN_STEP_SHARE


def _count_pairs(*group_sizes: int) -> int:
    return sum(size * (size - 1) // 2 for size in group_sizes)

"""Notices when an app works in step with the kernel's tick, as under a load of exactly 100 requests a second.

A CPU timer fires only at a tick, however it is set. It then keeps finding such an app at the same few points of its
cycle: 7 ms in one function and 3 ms in another read as 60/40 or 80/20, and more samples do not help.
"""

from collections import Counter
from collections.abc import Hashable

_CYCLE_MS = 200  # a whole number of ticks, and of requests at any rate that is a multiple of five a second
_ENOUGH_PAIRS = 100
_MOST_SAMPLES = 400  # the app's rhythm may change, so the count then starts again
_LEAST_DISAGREEMENT = 0.15  # by chance. With less, nearly all samples are of one place, and a few would decide.
_IN_STEP_SHARE = 0.4  # of the disagreement that chance gives


class Rhythm:
    """Samples from the same moment of different cycles agree by chance alone, unless the app is in step."""

    def __init__(self) -> None:
        self._samples: Counter[tuple[int, Hashable]] = Counter()

    def add(self, at: float, place: Hashable) -> None:
        self._samples[round(at) % _CYCLE_MS, place] += 1

    def is_in_step(self) -> bool:
        samples = self._samples.copy()
        if samples.total() > _MOST_SAMPLES:
            self._samples.clear()
        moments: Counter[Hashable] = Counter()
        places: Counter[Hashable] = Counter()
        for (moment, place), count in samples.items():
            moments[moment] += count
            places[place] += count
        if (pairs := _count_pairs(*moments.values())) < _ENOUGH_PAIRS:
            return False
        disagreement = 1 - _count_pairs(*samples.values()) / pairs
        by_chance = 1 - _count_pairs(*places.values()) / _count_pairs(samples.total())
        return by_chance >= _LEAST_DISAGREEMENT and disagreement <= by_chance * _IN_STEP_SHARE


def _count_pairs(*group_sizes: int) -> int:
    return sum(size * (size - 1) // 2 for size in group_sizes)

"""The one comparison: two figures differ if the gap between them is more than their errors explain.

An error is a standard error: how far the figure typically moves from run to run of one program.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

from looptop.model.diff.view import Change

# What the machine adds to any figure of a run, as a share of it, however many samples there are.
WAITING_ERROR = 0.03  # a wait is as long on a slow machine; this covers timers and rounding
COMPUTING_ERROR = 0.09  # a shared machine's speed drifts
BUSY_ERROR = 0.2  # time on the clock also holds the waits for a core that were too short to see

_FALSE_ALARMS = 0.05  # the most chance that any figure at all of two like runs is taken to differ
_FEWEST_ERRORS = 2.8  # a machine has bad minutes more often than a normal distribution would
_LARGEST_FACTOR, _PRECISION = 1000, 0.001  # of the search for the least change that would count


class Estimate(NamedTuple):
    value: float
    relative: float = 0  # the error that grows with the value, as a share of it
    fixed: float = 0  # the error that does not
    event: float = 0  # of a sum of events that come by chance: the size of one
    excess: float = 0  # up to this much of the value may be a wait for a CPU, or for other work on the loop

    def error_at(self, value: float) -> float:
        return math.sqrt((self.relative * value) ** 2 + self.fixed**2 + self.event * value)

    def per(self, amount: float) -> "Estimate":
        return Estimate(
            self.value / amount, self.relative, self.fixed / amount, self.event / amount, self.excess / amount
        )


def errors_needed(figures: int) -> float:
    """The more figures are compared, the wider a gap chance will make in one of them (Bonferroni's correction)."""
    return max(NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / figures), _FEWEST_ERRORS)


def compare(before: Estimate, after: Estimate, needed: float) -> Change:
    """Of a cost. If nothing changed, both measure the value midway between them, so the errors are taken there."""
    lower, higher = sorted((before, after))
    gap = higher.value - higher.excess - lower.value
    if gap <= 0 or gap <= needed * math.hypot(*(each.error_at(lower.value + gap / 2) for each in (before, after))):
        return Change.SAME
    return Change.WORSE if after.value > before.value else Change.BETTER


def least_worse(before: Estimate, after: Estimate, needed: float) -> float | None:
    """The least value of `after` that would count as worse. None if no value would."""

    def counts(value: float) -> bool:
        return compare(before, after._replace(value=value), needed) is Change.WORSE

    low, high = before.value, max(before.value, before.fixed, after.event, after.excess) * _LARGEST_FACTOR
    if not counts(high):
        return None
    while high - low > high * _PRECISION:
        low, high = (low, middle) if counts(middle := (low + high) / 2) else (middle, high)
    return high


def machine_error(computing_share: float) -> float:
    """Of a time of which this share is spent computing, and the rest waiting."""
    return math.hypot(WAITING_ERROR, COMPUTING_ERROR * min(computing_share, 1))

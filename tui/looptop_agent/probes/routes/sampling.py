"""Chooses the requests to follow. Each of those stands for a number of requests, its weight.

In Python, following a request costs no more than counting it by route. So all are followed up to the rate for which
exact counts are promised. Above that rate, as many are followed as the budget allows.
"""

from collections.abc import Iterator
from itertools import chain, cycle, repeat

from looptop_agent.atomic import has_gil
from looptop_agent.budget import Budget
from looptop_agent.chance import uniform
from looptop_agent.request import following
from looptop_agent.transport.protocol import now

_EXACT_PER_S = 1100  # exact counts are promised up to 1,000 a second, and rates are uneven
_ENOUGH_PER_S = 250  # how many are followed above that rate, unless detail is on screen or a stall was recent
_BURST = 2 * _EXACT_PER_S  # after this many requests, the rate is worked out again at once
# This many requests are all followed after a stall: they are the ones that it delayed, and one may stall again.
_ALL_AFTER_STALL = 200
_RATE_SPAN_MS = 1000
_ROUNDS = 64
# Only a request's end is timed. Following all of it, with its wrappers, was measured to cost this many times as much.
_ENDS_A_REQUEST = 5
_LONGEST_COST_MS = 0.02  # anything above this was a wait for a core
_FIRST_COST_MS = 0.004  # until one has been timed
_NEW_COST_SHARE = 0.05


class Sampling:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._stopped = False
        self._rate, self._timed_cost_ms = 0.0, _FIRST_COST_MS
        self._requests = 0
        self._counted_since = now()
        self._choose()

    def note_end_cost(self, ms: float) -> None:
        self._timed_cost_ms += (min(ms, _LONGEST_COST_MS) - self._timed_cost_ms) * _NEW_COST_SHARE

    def count(self, requests: int, at: float) -> None:
        self._requests += requests
        if at - self._counted_since >= _RATE_SPAN_MS:
            self._find_rate(self._requests, at)

    def on_stall(self) -> None:
        self._choose(first=repeat(1, _ALL_AFTER_STALL))

    def stop(self) -> None:
        self._stopped = True
        following.weights = repeat(0)

    def _find_rate(self, requests: int, at: float) -> None:
        self._rate = requests * 1000 / max(at - self._counted_since, _RATE_SPAN_MS)  # a short burst is not a high rate
        self._requests, self._counted_since = 0, at
        self._choose()

    def _choose(self, first: Iterator[int] | None = None) -> None:
        gap_ms = 1000 / max(self._rate, 1)
        is_enough = self._rate > _EXACT_PER_S and not self._budget.is_looking_closely(now())
        wanted_gap_ms = 1000 / _ENOUGH_PER_S if is_enough else gap_ms
        allowed_gap_ms = self._budget.interval_ms(self, self._timed_cost_ms * _ENDS_A_REQUEST, wanted_gap_ms)
        if not has_gil():  # two loops' threads could not safely step the iterators below
            following.weights = repeat(1)
        elif self._rate <= _EXACT_PER_S or (weight := round(allowed_gap_ms / gap_ms)) == 1:
            following.weights = chain(repeat(1, _BURST), iter(self._end_burst, None))
        else:
            following.weights = chain(first or (), _one_in(weight))
        if self._stopped:  # by another thread, meanwhile
            self.stop()

    def _end_burst(self) -> int:
        """Called on a loop's thread when a burst's weights run out. Returns the next request's weight."""
        self._find_rate(max(self._requests, _BURST), now())
        return 1


def _one_in(count: int) -> Iterator[int]:
    # One request is followed in each round, at a random place, since clients often ask for their routes in turn.
    weights = [0] * (count * _ROUNDS)
    for start in range(0, len(weights), count):
        weights[start + int(uniform() * count)] = count
    return cycle(weights)

"""Keeps the cost of routes bounded: past a rate, only a random few requests are followed, and each counts for many."""

from itertools import cycle, repeat
from random import Random

from looptop_agent.frameworks.request import following
from looptop_agent.transport.protocol import now

_FOLLOW_ALL_PER_S = 1100  # 1,000 is promised, and a rate wavers
_SAMPLED_PER_S = 200
_AFTER_STALL_MS = 5000  # a stall tends to come again, and should then have its route
_ROUNDS = 64


class Sampling:
    def __init__(self) -> None:
        self._random = Random()  # not the app's, whose sequence may be seeded
        self._follow_all = self._stopped = False
        self._all_until = 0.0
        self._adjusted_at = now()

    def configure(self, follow_all: bool) -> None:
        self._follow_all = follow_all
        self._follow_one_in(1)

    def on_stall(self, at: float) -> None:
        self._all_until = at + _AFTER_STALL_MS
        self._follow_one_in(1)

    def adjust(self, requests: int, at: float) -> None:
        """Given how many requests there were since the last call."""
        rate = requests * 1000 / max(at - self._adjusted_at, 1000)  # a short burst is no rate
        self._adjusted_at = at
        follow_all = self._follow_all or at < self._all_until or rate <= _FOLLOW_ALL_PER_S
        self._follow_one_in(1 if follow_all else round(rate / _SAMPLED_PER_S))

    def stop(self) -> None:
        self._stopped = True
        following.weights = repeat(0)

    def _follow_one_in(self, count: int) -> None:
        # One at a random place in each round, since clients often ask for their routes in turn.
        weights = [0] * (count * _ROUNDS)
        for start in range(0, len(weights), count):
            weights[start + int(self._random.random() * count)] = count
        following.weights = cycle(weights)
        if self._stopped:  # by another thread, meanwhile
            self.stop()

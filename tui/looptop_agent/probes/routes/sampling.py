"""Keeps the cost of routes bounded: past a rate, only a random few requests are followed, and each counts for many."""

from itertools import cycle, repeat
from random import Random

from looptop_agent.frameworks.request import following
from looptop_agent.transport.detail import Detail
from looptop_agent.transport.protocol import now

_FOLLOW_ALL_PER_S = 1100  # 1,000 is promised, and a rate wavers
_ONE_IN = 64  # following a request costs up to a third as much as serving the lightest one
_CLOSER_LOOK_PER_S = 1000
_AFTER_STALL_MS = 5000  # a stall tends to come again, and may then get its route
_ROUNDS = 64


class Sampling:
    def __init__(self) -> None:
        self._random = Random()  # not the app's, whose sequence may be seeded
        self._detail = Detail()
        self._stopped = False
        self._rate = self._stalled_until = 0.0
        self._adjusted_at = now()

    def configure(self, detail: Detail) -> None:
        self._detail = detail
        self._choose(now())

    def on_stall(self, at: float) -> None:
        self._stalled_until = at + _AFTER_STALL_MS
        self._choose(at)

    def adjust(self, requests: int, at: float) -> None:
        """Given how many requests there were since the last call."""
        self._rate = requests * 1000 / max(at - self._adjusted_at, 1000)  # a short burst is no rate
        self._adjusted_at = at
        self._choose(at)

    def stop(self) -> None:
        self._stopped = True
        following.weights = repeat(0)

    def _choose(self, at: float) -> None:
        if self._detail.level == "full" or self._rate <= _FOLLOW_ALL_PER_S:
            self._follow_one_in(1)
        elif at < self._stalled_until or "routes" in self._detail.wanted:
            self._follow_one_in(round(self._rate / _CLOSER_LOOK_PER_S))
        else:
            self._follow_one_in(_ONE_IN)

    def _follow_one_in(self, count: int) -> None:
        # One at a random place in each round, since clients often ask for their routes in turn.
        weights = [0] * (count * (_ROUNDS if count > 1 else 1))
        for start in range(0, len(weights), count):
            weights[start + int(self._random.random() * count)] = count
        following.weights = cycle(weights)
        if self._stopped:  # by another thread, meanwhile
            self.stop()

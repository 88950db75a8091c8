"""Keeps the cost of routes bounded: past a rate, only a random few requests are followed, and each counts for many."""

from collections.abc import Iterator
from itertools import chain, cycle, repeat
from random import Random

from looptop_agent.frameworks.request import following
from looptop_agent.transport.detail import Detail
from looptop_agent.transport.protocol import now

_FOLLOW_ALL_PER_S = 1100  # 1,000 is promised, and a rate wavers
_BURST = 2 * _FOLLOW_ALL_PER_S  # so many since the last count show a high rate, without waiting for the next
_FOLLOWED_PER_S = 60  # following a request costs up to a third as much as serving the lightest one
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
        if self._detail.level == "full":
            following.weights = repeat(1)
        elif self._rate <= _FOLLOW_ALL_PER_S:
            following.weights = chain(repeat(1, _BURST), iter(self._end_burst, None))
        else:
            looks_closer = at < self._stalled_until or "routes" in self._detail.wanted
            followed_per_s = _CLOSER_LOOK_PER_S if looks_closer else _FOLLOWED_PER_S
            following.weights = self._one_in(round(self._rate / followed_per_s))
        if self._stopped:  # by another thread, meanwhile
            self.stop()

    def _end_burst(self) -> int:
        """On a loop's thread, as a request begins. Gives its weight."""
        self.adjust(_BURST, now())
        return 1

    def _one_in(self, count: int) -> Iterator[int]:
        # One at a random place in each round, since clients often ask for their routes in turn.
        weights = [0] * (count * _ROUNDS)
        for start in range(0, len(weights), count):
            weights[start + int(self._random.random() * count)] = count
        return cycle(weights)

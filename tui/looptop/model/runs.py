"""Scenario runs. Each has figures of its own, frozen by the first heartbeat after its end."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from looptop.model.snapshot import Run
from looptop.model.tally import Beat, Tally
from looptop.wire.messages import RunEnded

_MAX_RUNS = 100


class Span(NamedTuple):
    key: tuple[str, int]
    start: float
    end: float  # infinite while it runs


class RunLog:
    """The runs of one loop."""

    def __init__(self, loop_id: str, interval_ms: float) -> None:
        self._loop_id = loop_id
        self._interval_ms = interval_ms
        self._finished: deque[Run] = deque(maxlen=_MAX_RUNS)
        self._count = 0
        self._scenario = ""
        self._start = 0.0
        self._parameters: dict[str, float] = {}
        self._tally: Tally | None = None
        self._ending: RunEnded | None = None

    @property
    def is_open(self) -> bool:
        return self._tally is not None

    def start(self, scenario: str, at: float, parameters: dict[str, float]) -> None:
        if self._ending:
            self._finish(self._ending)
        self._count += 1
        self._parameters = parameters
        self._scenario, self._start, self._tally = scenario, at, Tally(self._interval_ms)

    def end(self, ending: RunEnded) -> None:
        if self._tally is None:  # it failed before it began
            self.start(ending.scenario, ending.since, {})
        self._ending = ending

    def cut_short(self, scenario: str, at: float, reason: str) -> None:
        self.end(RunEnded(0, at, at, scenario, error=reason))

    def spans(self) -> Iterator[Span]:
        yield from (Span((self._loop_id, run.number), run.start, run.start + run.total) for run in self._finished)
        if self._tally is not None:
            yield Span((self._loop_id, self._count), self._start, self._ending.at if self._ending else math.inf)

    def add(self, beat: Beat) -> None:
        if self._tally is not None and beat.at > self._start:
            self._tally.add(beat)
            if self._ending and beat.at >= self._ending.at:
                self._finish(self._ending)

    def abandon(self, at: float) -> None:
        if self._tally is not None:
            cut_short = RunEnded(0, self._start, at, self._scenario, error="The process ended during this run.")
            self._finish(self._ending or cut_short)

    def forget_finished(self) -> None:
        self._finished.clear()

    def view(self, now: float, overdue: Beat | None) -> tuple[Run, ...]:
        if self._tally is None:
            return tuple(self._finished)
        total = max((self._ending.at if self._ending else now) - self._start, 0)
        figures = self._tally.figures(overdue)
        about = self._count, self._loop_id, self._scenario, self._start, total
        return (*self._finished, Run(*about, figures, False, parameters=self._parameters))

    def _finish(self, ending: RunEnded) -> None:
        if self._tally is not None:
            about = self._count, self._loop_id, self._scenario, self._start, max(ending.at - self._start, 0)
            outcome = ending.result, ending.error, ending.output, self._parameters, ending.abandoned
            self._finished.append(Run(*about, self._tally.figures(), True, *outcome))
        self._tally = self._ending = None

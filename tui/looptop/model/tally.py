"""Lag, ELU and heartbeat counts: over any set of beats, and over a sliding window."""

from collections import deque
from typing import NamedTuple

from msgspec.structs import replace

from looptop.model.histogram import LagHistogram
from looptop.model.snapshot import Figures

WINDOW_MS = 10_000


class Beat(NamedTuple):
    """The time from one heartbeat to the next, or to now if the next is overdue."""

    at: float
    gap: float
    lag: float
    busy: float | None
    seen: int  # 1 if it fired
    expected: int  # with those it swallowed; 0 for the scrap of time at a loop's end


class Tally:
    def __init__(self, interval_ms: float) -> None:
        self._histogram = LagHistogram(interval_ms)
        self.max_lag = 0.0
        self._seen = self._expected = 0
        self._busy = self._measured = 0.0

    @property
    def lacks_elu(self) -> bool:
        return self._expected > 0 and self._measured == 0

    def add(self, beat: Beat) -> None:
        self._count(beat, 1)
        if beat.lag > self.max_lag:
            self.max_lag = beat.lag

    def figures(self, overdue: Beat | None = None) -> Figures:
        if overdue:
            self._count(overdue, 1)
        lag = self._histogram.summarize(max(self.max_lag, overdue.lag if overdue else 0))
        figures = Figures(lag, _share(self._busy, self._measured), self._seen, self._expected)
        if overdue:
            self._count(overdue, -1)
        return figures

    def _count(self, beat: Beat, sign: int) -> None:
        if beat.expected:
            self._histogram.add(beat.lag, sign)
            self._seen += sign * beat.seen
            self._expected += sign * beat.expected
        if beat.busy is not None:
            self._busy += sign * beat.busy
            self._measured += sign * beat.gap


class Window(Tally):
    """The beats that fired in the last 10 s. A stall stays whole until its end leaves the window."""

    def __init__(self, interval_ms: float) -> None:
        super().__init__(interval_ms)
        self._beats: deque[Beat] = deque()

    def add(self, beat: Beat) -> None:
        super().add(beat)
        self._beats.append(beat)
        self.slide_to(beat.at)

    def slide_to(self, now: float) -> None:
        beats, lost_max = self._beats, False
        while beats and beats[0].at <= now - WINDOW_MS:
            old = beats.popleft()
            self._count(old, -1)
            lost_max |= old.lag >= self.max_lag > 0
        if lost_max:
            self.max_lag = max((beat.lag for beat in beats), default=0)

    def figures(self, overdue: Beat | None = None) -> Figures:
        return replace(super().figures(overdue), elu=self.elu(WINDOW_MS, overdue))

    def elu(self, span_ms: float, overdue: Beat | None) -> float | None:
        """Over the newest `span_ms` exactly, so that a long stall fades out as time goes by."""
        busy = measured = 0.0
        for beat in reversed([*self._beats, overdue] if overdue else self._beats):
            if beat.busy is not None:
                if measured + beat.gap >= span_ms:
                    return _share(busy + beat.busy * (span_ms - measured) / beat.gap, span_ms)
                busy, measured = busy + beat.busy, measured + beat.gap
        return _share(busy, measured)


def _share(part: float, whole: float) -> float | None:
    return min(max(part / whole, 0), 1) if whole > 0.001 else None

"""Lag, ELU and heartbeat counts: over any set of beats, and over a sliding window."""

from collections import deque
from typing import NamedTuple

from msgspec.structs import replace

from looptop.model.histogram import LagHistogram
from looptop.model.snapshot import Figures

WINDOW_MS = 10_000


class Beat(NamedTuple):
    """The time from one heartbeat to the next, or to now if the next is overdue. With `gaps`, a batch of them."""

    at: float
    gap: float
    lag: float  # of a batch, the worst
    busy: float | None
    seen: int  # 1 if it fired
    expected: int  # with those it swallowed; 0 for the scrap of time at a loop's end
    gaps: tuple[float, ...] = ()

    def __deepcopy__(self, _: object) -> "Beat":
        return self


class Tally:
    def __init__(self, interval_ms: float) -> None:
        self.histogram = LagHistogram(interval_ms)
        self.max_lag = 0.0
        self.seen = self.expected = 0
        self.busy = self._measured = 0.0

    @property
    def lacks_elu(self) -> bool:
        return self.expected > 0 and self._measured == 0

    def add(self, beat: Beat) -> None:
        self._count(beat, 1)
        if beat.lag > self.max_lag:
            self.max_lag = beat.lag

    def figures(self, overdue: Beat | None = None) -> Figures:
        before = self.busy, self._measured
        if overdue:
            self._count(overdue, 1)
        lag = self.histogram.summarize(max(self.max_lag, overdue.lag if overdue else 0))
        figures = Figures(lag, _share(self.busy, self._measured), self.seen, self.expected)
        if overdue:
            self._count(overdue, -1)
        self.busy, self._measured = before  # to the last bit, or a replay would differ from a run that was looked at
        return figures

    def _count(self, beat: Beat, sign: int) -> None:
        if beat.gaps:
            self.histogram.add_gaps(beat.gaps, sign)
        elif beat.expected:
            self.histogram.add(beat.lag, sign)
        self.seen += sign * beat.seen
        self.expected += sign * beat.expected
        if beat.busy is not None:
            self.busy += sign * beat.busy
            self._measured += sign * beat.gap


class Window(Tally):
    """The beats that fired in the last 10 s. A stall stays whole until its end leaves the window."""

    def __init__(self, interval_ms: float) -> None:
        super().__init__(interval_ms)
        self._beats: deque[Beat] = deque()
        self._uncounted: deque[Beat] = deque()  # while nobody looks, they come and go at no cost

    def add(self, beat: Beat) -> None:
        self._uncounted.append(beat)
        while self._uncounted[0].at <= beat.at - WINDOW_MS:
            self._uncounted.popleft()

    def slide_to(self, now: float) -> None:
        beats, lost_max = self._beats, False
        while self._uncounted:
            beats.append(self._uncounted.popleft())
            super().add(beats[-1])
        while beats and beats[0].at <= max(now, beats[-1].at) - WINDOW_MS:
            old = beats.popleft()
            self._count(old, -1)
            lost_max |= old.lag >= self.max_lag > 0
        if lost_max:
            self.max_lag = max((beat.lag for beat in beats), default=0)

    def figures(self, overdue: Beat | None = None) -> Figures:
        elu = self.elu(WINDOW_MS, overdue)
        return replace(super().figures(overdue), elu=elu)

    def elu(self, span_ms: float, overdue: Beat | None) -> float | None:
        """Over the newest `span_ms` exactly, so that a long stall fades out as time goes by."""
        self.slide_to(0)
        busy = measured = 0.0
        for beat in reversed([*self._beats, overdue] if overdue else self._beats):
            if beat.busy is not None:
                if measured + beat.gap >= span_ms:
                    return _share(busy + beat.busy * (span_ms - measured) / beat.gap, span_ms)
                busy, measured = busy + beat.busy, measured + beat.gap
        return _share(busy, measured)


def _share(part: float, whole: float) -> float | None:
    return min(max(part / whole, 0), 1) if whole > 0.001 else None

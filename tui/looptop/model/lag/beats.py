"""Turns an agent's gaps between heartbeats into measured beats.

Nearly all heartbeats are on time. Those are counted a batch at a time, which is many times cheaper.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_BATCH = 10

Gaps = Sequence[tuple[float, float | None]]  # each is the time since the previous beat, and the idle part of it


class Beat(NamedTuple):
    """The time from one heartbeat to the next, or to now if the next is overdue. With `gaps`, a batch of them."""

    at: float
    gap: float
    lag: float  # of a batch, the worst
    busy: float | None
    seen: int  # how many fired
    expected: int  # with those that lag swallowed; 0 for a doze, and for the short remainder at a loop's end
    gaps: tuple[float, ...] = ()
    startup: bool = False

    def __deepcopy__(self, _: object) -> "Beat":
        return self


class BeatMeter(NamedTuple):
    interval: float
    threshold: float
    counts_from: float  # time before this, the end of the warm-up or the last reset, is left out

    def measure(self, since: float, at: float, idle: float | None, fired: bool = True) -> Beat | None:
        if at <= max(self.counts_from, since):
            return None
        gap = at - max(since, self.counts_from)
        lag = max(at - max(since + self.interval, self.counts_from), 0)
        busy = None if idle is None else max(1 - idle / (at - since), 0) * gap
        if busy is not None and lag >= self.threshold:
            busy = max(busy, lag)  # the loop's own clock takes a wait for the GIL for idle time
        is_beat = at - since >= self.interval / 2
        return Beat(at, gap, lag, busy, int(is_beat and fired), int(lag // self.interval) + is_beat)

    def measure_batch(self, since: float, batch: Gaps) -> Beat | None:
        """None if any beat needs measuring alone: a stall, a part of the warm-up, or the remainder at a loop's end."""
        gaps, idles = zip(*batch, strict=True)
        interval = self.interval
        lag = max(max(gaps) - interval, 0)
        unmeasured = idles.count(None)
        if since < self.counts_from or lag >= self.threshold or min(gaps) < interval / 2 or 0 < unmeasured < len(idles):
            return None
        span = sum(gaps)
        expected = len(gaps) if lag < interval else sum([int(gap // interval) or 1 for gap in gaps])
        busy = None if unmeasured else max(span - sum(idles), 0)
        return Beat(since + span, span, lag, busy, len(gaps), expected, gaps)


def batches(gaps: Gaps) -> Sequence[Gaps]:
    if len(gaps) < 2 * _BATCH:
        return [gaps] if gaps else []
    return [gaps[first : first + _BATCH] for first in range(0, len(gaps), _BATCH)]


def split_batch(batch: Beat, interval: float) -> Iterator[Beat]:
    """Its beats, without their busy time."""
    at = batch.at - batch.gap
    for gap in batch.gaps:
        at += gap
        yield Beat(at, gap, max(gap - interval, 0), None, 1, int(gap // interval) or 1)

"""Turns an agent's gaps between heartbeats into measured beats.

Nearly all heartbeats are on time. Those are counted a batch at a time, which is many times cheaper.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_BEATS_PER_BATCH = 10

# For each beat: the time since the previous one, and the idle part of that time.
Gaps = Sequence[tuple[float, float | None]]


class Beat(NamedTuple):
    """The time from one heartbeat to the next, or to now if the next is overdue.

    If `gaps` is not empty, it stands for a whole batch of heartbeats.
    """

    at: float
    gap: float
    lag: float  # for a batch, the largest lag in it
    busy: float | None
    seen: int  # how many heartbeats fired
    # How many should have fired, counting those that were missed because the loop was late. It is 0 for a doze, and for
    # the short time between the last heartbeat and the loop's end.
    expected: int
    gaps: tuple[float, ...] = ()
    startup: bool = False
    is_watched: bool = True  # False for a doze from before looptop came, in which no request or CPU time was counted

    def __deepcopy__(self, _: object) -> "Beat":
        return self


class BeatMeter(NamedTuple):
    interval: float
    threshold: float
    counts_from: float  # the end of the warm-up, or the last reset; earlier time is left out

    def measure(self, since: float, at: float, idle: float | None, fired: bool = True) -> Beat | None:
        if at <= max(self.counts_from, since):
            return None
        gap = at - max(since, self.counts_from)
        lag = max(at - max(since + self.interval, self.counts_from), 0)
        busy = None if idle is None else max(1 - idle / (at - since), 0) * gap
        if busy is not None and lag >= self.threshold:
            busy = max(busy, lag)  # the loop's own clock counts a wait for the GIL as idle time
        is_beat = at - since >= self.interval / 2
        return Beat(at, gap, lag, busy, int(is_beat and fired), int(lag // self.interval) + is_beat)

    def measure_batch(self, since: float, batch: Gaps) -> Beat | None:
        """Returns None if any of its beats must be measured separately.

        That is so for a stall, for a part of the warm-up, and for the short time before a loop's end.
        """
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
    if len(gaps) < 2 * _BEATS_PER_BATCH:
        return [gaps] if gaps else []
    return [gaps[first : first + _BEATS_PER_BATCH] for first in range(0, len(gaps), _BEATS_PER_BATCH)]


def split_batch(batch: Beat, interval: float) -> Iterator[Beat]:
    """Yields the single beats of a batch. Their busy times are unknown, since the batch keeps only the total."""
    at = batch.at - batch.gap
    for gap in batch.gaps:
        at += gap
        yield Beat(at, gap, max(gap - interval, 0), None, 1, int(gap // interval) or 1)

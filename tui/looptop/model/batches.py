"""Nearly all heartbeats are on time. Those are counted a batch at a time, which is many times cheaper."""

from collections.abc import Iterator, Sequence

from looptop.model.tally import Beat

_BATCH = 10

RawBeats = Sequence[tuple[float, float | None]]


def batches(beats: RawBeats) -> Sequence[RawBeats]:
    if len(beats) < 2 * _BATCH:
        return [beats] if beats else []
    return [beats[first : first + _BATCH] for first in range(0, len(beats), _BATCH)]


def as_one(since: float, batch: RawBeats, interval: float, threshold: float) -> Beat | None:
    """None if any needs a look of its own: a stall, or the scrap of time at a loop's end."""
    gaps, idles = zip(*batch, strict=True)
    lag = max(max(gaps) - interval, 0)
    if lag >= threshold or min(gaps) < interval / 2 or 0 < (unmeasured := idles.count(None)) < len(idles):
        return None
    span = sum(gaps)
    expected = len(gaps) if lag < interval else sum([int(gap // interval) or 1 for gap in gaps])
    return Beat(since + span, span, lag, None if unmeasured else max(span - sum(idles), 0), len(gaps), expected, gaps)


def one_by_one(beat: Beat, interval: float) -> Iterator[Beat]:
    """The beats of a batch, without their busy time."""
    at = beat.at - beat.gap
    for gap in beat.gaps:
        at += gap
        yield Beat(at, gap, max(gap - interval, 0), None, 1, int(gap // interval) or 1)

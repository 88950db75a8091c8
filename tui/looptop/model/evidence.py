"""Sums up what was seen of one stall. It draws no conclusion: causes.py and blame.py do."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from looptop.model.events import ThreadReading
from looptop.model.trail import Glimpse
from looptop.wire.messages import Collected

_LONG_CALLBACK_MS = 50
_UNSEEN_ENDS_MS = 5  # a callback runs a little before its first sample and after its last


class Slice(Struct, frozen=True):
    """A stretch of a stall, and the glimpse that stands for it."""

    ms: float
    glimpse: Glimpse
    cpu: float | None = None


class Callbacks(Struct, frozen=True):
    count: int
    samples: int
    in_long_ones: float  # time in callbacks that would be a stall, or half of this one, on their own
    typical: float


class Drain(Struct, frozen=True):
    """The longest stretch in which a queue of microtasks never ran empty."""

    ms: float = 0
    jobs: int = 0  # as many as were seen
    longest_job: float = 0


class Evidence(Struct, frozen=True):
    """All in milliseconds of the stall."""

    duration: float
    slices: tuple[Slice, ...]
    cpu: float | None
    others_cpu: float
    gc: float
    idle: float | None
    stopped: float
    unseen: float
    runnable: float
    agent_runnable: float
    watchdog_on_time: float
    in_callback: float  # as seen live
    parked: float  # the longest that it was seen at one spot, while the watchdog could get the GIL
    gil_elsewhere: float  # as seen from outside
    unanswered: float  # in native code, which answers no sample
    callbacks: Callbacks
    drain: Drain


def gather(
    start: float,
    end: float,
    glimpses: Sequence[Glimpse],
    readings: Sequence[ThreadReading],
    idle: float | None = None,
    collecting_since: float | None = None,
    collections: Iterable[Collected] = (),
) -> Evidence:
    duration = end - start
    inside = [glimpse for glimpse in glimpses if glimpse.since >= start]
    # The answer that comes at last stands for the time that it was waited for.
    slices = tuple(_slice(start, [glimpse for glimpse in inside if not _is_unanswered(glimpse)]))
    latest = next((each.sample for each in reversed(glimpses) if each.sample), None)
    cpu, others_cpu, gc = (latest.cpu, latest.others_cpu or 0, latest.gc) if latest else (None, 0, 0)
    told_until = latest.at if latest else start
    if not (latest and latest.final) and any(reading.at > told_until for reading in readings):
        cpu = (cpu or 0) + _total(readings, "cpu", told_until, end)
        others_cpu += _total(readings, "others_cpu", told_until, end)
    elif end - told_until > duration / 2:
        cpu = None
    if collecting_since is not None:
        gc += max(end - max(collecting_since, told_until), 0)
    gc += _total(collections, "gc", start, end)
    outside = [each for each in slices if each.glimpse.sample is None]
    return Evidence(
        duration=duration,
        slices=slices,
        cpu=None if cpu is None else min(cpu, duration),
        others_cpu=others_cpu,
        gc=min(gc, duration),
        idle=idle,
        stopped=_total(readings, "stopped", start, end),
        unseen=_total(readings, "unseen", start, end),
        runnable=_runnable(readings, "", start, end),
        agent_runnable=_runnable(readings, "agent_", start, end),
        watchdog_on_time=sum(each.ms for each in slices if each.glimpse.sample and each.glimpse.live),
        in_callback=sum(each.ms for each in slices if each.glimpse.live and each.glimpse.own and each.glimpse.own.site),
        parked=_parked(slices),
        gil_elsewhere=sum(each.ms for each in outside if each.glimpse.holder),
        unanswered=sum(each.ms for each in _slice(start, inside) if _is_unanswered(each.glimpse)),
        callbacks=_callbacks(slices, duration),
        drain=_longest_drain(slices),
    )


def _is_unanswered(glimpse: Glimpse) -> bool:
    return glimpse.sample is not None and glimpse.sample.unanswered


def _slice(start: float, glimpses: Sequence[Glimpse]) -> Iterator[Slice]:
    at, cpu_so_far = start, 0.0
    previous: Glimpse | None = None
    for glimpse in glimpses:
        cpu = glimpse.sample.cpu if glimpse.sample else None
        if previous and previous.sample is None and not glimpse.live:
            # The end of a hold that was seen from outside. That look is better than a guess.
            same_line = glimpse.own and previous.own and glimpse.own.site == previous.own.site
            yield Slice(glimpse.at - at, replace(previous, task=glimpse.task if same_line else None))
        else:
            measured = cpu is not None and (previous is None or previous.sample is not None)
            yield Slice(glimpse.at - at, glimpse, cpu - cpu_so_far if cpu is not None and measured else None)
        at, previous, cpu_so_far = glimpse.at, glimpse, cpu_so_far if cpu is None else cpu


def _overlap(since: float, at: float, start: float, end: float) -> float:
    return max(min(at, end) - max(since, start), 0)


def _total(readings: Iterable[ThreadReading | Collected], field: str, start: float, end: float) -> float:
    shares = ((getattr(r, field), _overlap(r.since, r.at, start, end), r.at - r.since) for r in readings)
    return float(sum(value * inside / span for value, inside, span in shares if inside))


def _runnable(readings: Sequence[ThreadReading], prefix: str, start: float, end: float) -> float:
    """Two measures of one thing: the sampled state works while it lasts, the kernel's count once it is over."""
    delays = ((reading, getattr(reading, prefix + "run_delay")) for reading in readings)
    counted = sum(min(delay, _overlap(reading.since - delay, reading.at, start, end)) for reading, delay in delays)
    return float(min(max(counted, _total(readings, prefix + "runnable", start, end)), end - start))


def _parked(slices: Sequence[Slice]) -> float:
    time: dict[object, float] = {}
    proof: Counter[object] = Counter()
    for each in slices:
        glimpse = each.glimpse
        if glimpse.sample and glimpse.own and glimpse.own.stack:
            spot = glimpse.sample.callback, glimpse.own.stack[0]
            time[spot] = time.get(spot, 0) + each.ms
            proof[spot] += 2 if glimpse.live else 1
    return max((ms for spot, ms in time.items() if proof[spot] >= 3), default=0)


def _longest_drain(slices: Sequence[Slice]) -> Drain:
    drains: dict[int, dict[int | None, float]] = {}
    for each in slices:
        if (sample := each.glimpse.sample) and sample.drain is not None:
            jobs = drains.setdefault(sample.drain, {})
            jobs[sample.callback] = jobs.get(sample.callback, 0) + each.ms
    found = (Drain(sum(jobs.values()), len(jobs), max(jobs.values())) for jobs in drains.values())
    return max(found, key=lambda drain: drain.ms, default=Drain())


def _callbacks(slices: Sequence[Slice], duration: float) -> Callbacks:
    samples = [(each.glimpse.sample, each) for each in slices if each.glimpse.sample and each.glimpse.own]
    lengths = []
    for _, group in groupby(samples, key=lambda pair: pair[0].callback):
        (first, opening), *rest = group
        held = 0 if opening.glimpse.live else first.late
        lengths.append(held + sum(each.ms for _, each in rest) + _UNSEEN_ENDS_MS)
    long = sum(length for length in lengths if length >= min(_LONG_CALLBACK_MS, duration / 2))
    return Callbacks(len(lengths), len(samples), long, sorted(lengths)[len(lengths) // 2] if lengths else 0)

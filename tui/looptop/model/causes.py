"""Why a loop stalled: one test for each cause, tried in order. Each gives its evidence in words, or None."""

from collections.abc import Callable

from looptop.model.blame import Blame
from looptop.model.evidence import Evidence
from looptop.model.snapshot import Cause
from looptop.words import millis

_OWN_WORK_MS = 50  # with this much CPU, a callback would have stalled the loop on an empty machine too
_SLOW_WAIT_MS = 15


def is_suspended(seen: Evidence) -> bool:
    return _suspended(seen, Blame()) is not None


def judge_cause(seen: Evidence, own: Blame) -> tuple[Cause, str]:
    for cause, test in _TESTS:
        if evidence := test(seen, own):
            return cause, evidence
    if seen.cpu is None:
        return Cause.UNKNOWN, f"{millis(seen.duration)} late, and the thread's CPU time was not measured"
    return Cause.UNKNOWN, f"{millis(seen.duration)} late with {millis(seen.cpu)} of CPU, and no callback seen running"


def _suspended(seen: Evidence, own: Blame) -> str | None:
    half = seen.duration / 2
    if seen.stopped >= half:
        return f"the process was stopped for {millis(seen.stopped)}"
    nothing_ran = (seen.cpu or 0) + seen.others_cpu < half / 2 and seen.watchdog_on_time < half
    if seen.unseen >= half and nothing_ran and seen.runnable < half / 2:
        return f"the clock jumped {millis(seen.unseen)} for looptop too, and nothing ran"
    return None


def _microtasks(seen: Evidence, own: Blame) -> str | None:
    drain, duration = seen.drain, seen.duration
    if seen.cpu is not None and seen.cpu + seen.runnable < duration / 4:
        return None  # the jobs were waiting, and that is the thing to fix
    if drain.jobs >= 3 and drain.ms >= duration / 2 and drain.longest_job < drain.ms / 2:
        return f"{millis(drain.ms)} in a nextTick or promise queue that kept refilling"
    return None


def _gc(seen: Evidence, own: Blame) -> str | None:
    if seen.gc >= seen.duration / 2:
        return f"{millis(seen.gc)} of {millis(seen.duration)} in the garbage collector"
    return None


def _starved(seen: Evidence, own: Blame) -> str | None:
    duration, cpu = seen.duration, seen.cpu or 0
    if cpu >= duration / 4 or (cpu >= _OWN_WORK_MS and not _many_short_callbacks(seen)):
        return None
    # A wait for the GIL often looks runnable too.
    if seen.others_cpu >= duration / 2 and seen.runnable < duration * 0.9:
        return None
    if seen.gil_elsewhere >= duration / 2 and seen.others_cpu >= _OWN_WORK_MS:
        return None  # the host is busy too, but that hold would have been a stall on an empty one
    waited = seen.runnable
    if seen.watchdog_on_time < duration / 2 and seen.parked < duration / 2:
        # The agent's thread may have lost the CPU while it held the GIL.
        waited = min(waited + seen.agent_runnable, duration)
    # Outside any callback there is no rival explanation, so less is enough.
    if waited >= duration / (2 if own.site else 4):
        return f"{millis(waited)} ready to run but given no CPU, and {millis(cpu)} of CPU"
    return None


def _gil(seen: Evidence, own: Blame) -> str | None:
    duration = seen.duration
    if seen.cpu is None or seen.cpu >= duration / 4:
        return None
    if seen.parked >= duration / 2 and seen.cpu < duration / 10:
        return None  # the GIL was to be had, so the loop was waiting for something else
    if seen.others_cpu >= duration / 2:
        return f"other threads used {millis(seen.others_cpu)} of CPU, and the loop {millis(seen.cpu)}"
    if seen.gil_elsewhere >= duration / 2:
        return f"another thread held the GIL for {millis(seen.gil_elsewhere)}"
    return None


def _many_short_callbacks(seen: Evidence) -> bool:
    callbacks = seen.callbacks
    many = callbacks.count >= 4 or callbacks.count == callbacks.samples == 3
    return many and callbacks.in_long_ones + _held_unsampled(seen) < seen.duration / 4


def _held_unsampled(seen: Evidence) -> float:
    return sum(each.ms for each in seen.slices if each.glimpse.sample is None)


def _saturation(seen: Evidence, own: Blame) -> str | None:
    if not _many_short_callbacks(seen):
        return None
    text = f"at least {seen.callbacks.count} short callbacks in a row"
    if seen.cpu is None:
        return text
    waiting = seen.cpu + seen.runnable < seen.duration / 4
    if waiting and seen.callbacks.typical >= _SLOW_WAIT_MS and own.split and own.split[0][1] >= seen.duration / 2:
        return None  # one synchronous call, made by many requests: there is a line to fix
    return f"{text}, with {millis(seen.cpu)} of CPU" + (": they wait more than they compute" if waiting else "")


def _cpu(seen: Evidence, own: Blame) -> str | None:
    duration, cpu = seen.duration, seen.cpu
    if cpu is None:
        return None
    text = f"{millis(cpu)} of CPU in {millis(duration)}"
    if cpu >= min(_OWN_WORK_MS, duration / 4) and cpu < duration / 2 <= cpu + seen.runnable:
        return f"{text}, and {millis(seen.runnable)} waiting for a free core"
    if duration / 4 <= cpu < duration / 2 and cpu + seen.others_cpu >= duration * 0.9:
        return f"{text}, sharing the GIL with other threads"
    # In a mixed stall the cause is that of the blamed line, so that the advice fits it.
    if own.cpu_share is not None and not 0.1 < own.cpu_share < 0.7:
        return text if own.cpu_share >= 0.7 else None
    return text if cpu >= duration / 2 else None


def _blocking_call(seen: Evidence, own: Blame) -> str | None:
    half = seen.duration / 2
    left_its_poll = seen.idle is not None and seen.idle < half <= seen.watchdog_on_time
    if seen.cpu is not None and (seen.in_callback >= half / 2 or left_its_poll or seen.unanswered >= half / 2):
        return f"{millis(seen.duration - seen.cpu)} waiting, {millis(seen.cpu)} of CPU"
    return None


_TESTS: list[tuple[Cause, Callable[[Evidence, Blame], str | None]]] = [
    (Cause.SUSPENDED, _suspended),
    (Cause.MICROTASKS, _microtasks),  # before gc: a chain of promises makes much garbage
    (Cause.GC, _gc),
    (Cause.STARVED, _starved),
    (Cause.GIL, _gil),
    (Cause.SATURATION, _saturation),
    (Cause.CPU, _cpu),
    (Cause.BLOCKING_CALL, _blocking_call),
]

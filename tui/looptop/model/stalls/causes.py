"""Decides why a loop stalled.

RULES, at the end, are tried in order, and the first that applies wins. So a special case is a rule of its own, ahead of
the general one. A rule returns its evidence in words if it applies, and otherwise None. A constant that ends in _SHARE
is a share of the stall's length, unless its comment says otherwise.
"""

from collections.abc import Callable

from looptop.formatting import millis
from looptop.model.cause import Cause
from looptop.model.code.frames import Origin
from looptop.model.stalls.blame import Blame
from looptop.model.stalls.evidence import Evidence

_MAIN_SHARE = 1 / 2  # what took this much is the main thing that happened
_MINOR_SHARE = 1 / 4  # what took less than this does not explain the stall
_OWN_WORK_MS = 50  # with this much CPU, a callback would have stalled the loop on an empty machine too


def judge_cause(seen: Evidence, own: Blame) -> tuple[Cause, str]:
    for cause, rule in RULES:
        if evidence := rule(seen, own):
            return cause, evidence
    if seen.cpu is None:
        return Cause.UNKNOWN, f"{millis(seen.duration)} late, and the thread's CPU time was not measured"
    return Cause.UNKNOWN, f"{millis(seen.duration)} late with {millis(seen.cpu)} of CPU, and no callback seen running"


def _is_main(ms: float, seen: Evidence) -> bool:
    return ms >= seen.duration * _MAIN_SHARE


def _is_minor(ms: float, seen: Evidence) -> bool:
    return ms < seen.duration * _MINOR_SHARE


def _mostly_waited(seen: Evidence) -> bool:
    """The thread neither had a CPU nor wanted one."""
    return seen.cpu is not None and _is_minor(seen.cpu + seen.runnable, seen)


# Shares of the time at the blamed line that were spent on the CPU.
_COMPUTING_LINE, _WAITING_LINE = 0.7, 0.1


def _line_computes(own: Blame) -> bool:
    return own.cpu_share is not None and own.cpu_share >= _COMPUTING_LINE


def _line_waits(own: Blame) -> bool:
    return own.cpu_share is not None and own.cpu_share <= _WAITING_LINE


def _stopped(seen: Evidence, own: Blame) -> str | None:
    return f"the process was stopped for {millis(seen.stopped)}" if _is_main(seen.stopped, seen) else None


def _machine_paused(seen: Evidence, own: Blame) -> str | None:
    nothing_ran = _is_minor((seen.cpu or 0) + seen.others_cpu, seen) and not _is_main(seen.sampled_on_time, seen)
    if _is_main(seen.unseen, seen) and nothing_ran and _is_minor(seen.runnable, seen):
        return f"the clock jumped {millis(seen.unseen)} for looptop too, and nothing ran"
    return None


_REFILLING_JOBS = 3  # fewer could be one callback and its continuation
_ONE_JOB_SHARE = 1 / 2  # of the time that the queue was not empty; a job this long is itself the culprit


def _refilling_queue(seen: Evidence, own: Blame) -> str | None:
    drain = seen.drain
    has_short_jobs = drain.jobs >= _REFILLING_JOBS and drain.longest_job < drain.ms * _ONE_JOB_SHARE
    if has_short_jobs and _is_main(drain.ms, seen) and not _mostly_waited(seen):
        return f"{millis(drain.ms)} in a nextTick or promise queue that kept refilling"
    return None


def _collection_without_cpu(seen: Evidence, own: Blame) -> str | None:
    """A long garbage collection that used little CPU.

    Its cause is unknown: the thread may have waited for a CPU, for memory or for a finalizer.
    """
    if seen.cpu is None or not _is_main(seen.gc, seen):
        return None
    if (used := seen.cpu + seen.others_cpu + seen.helpers_cpu) < _OWN_WORK_MS and _is_minor(used, seen):
        return f"{millis(seen.gc)} in the garbage collector, but only {millis(used)} of CPU"
    return None


_ALL_COLLECTING_SHARE = 0.85  # if less of the stall was collection, the call that made the garbage is the cause


def _call_that_makes_garbage(seen: Evidence, own: Blame) -> str | None:
    """One call, such as serialising a big reply, set off the collections. That call is the thing to fix."""
    if seen.cpu is None or not _is_one_long_call(seen, own) or _line_waits(own):
        return None
    partly_collected = not _is_minor(seen.gc, seen) and seen.gc < seen.duration * _ALL_COLLECTING_SHARE
    # During a collection the thread also waits for the collector's helper threads, so that time counts as work.
    return _cpu_used(seen) if partly_collected and _is_main(seen.cpu + seen.gc, seen) else None


def _collecting(seen: Evidence, own: Blame) -> str | None:
    if _is_main(seen.gc, seen):
        return f"{millis(seen.gc)} of {millis(seen.duration)} in the garbage collector"
    return None


def _is_one_long_call(seen: Evidence, own: Blame) -> bool:
    """One long callback was seen in a native call, or in a library with none of the app's lines on the stack."""
    if own.site is None or own.certainty != "live" or _is_minor(own.ms, seen):
        return False
    is_call = own.call is not None or own.site.origin is Origin.LIBRARY
    return is_call and _is_main(seen.callbacks.in_long_ones, seen)


def _no_cpu_given(seen: Evidence, own: Blame) -> str | None:
    """No line is blamed for this, so it applies only if the app did nothing that would stall an idle machine too."""
    if _slept_through_a_stall(seen) or _computed_through_a_stall(seen) or _threads_held_it_up(seen):
        return None
    waited = seen.runnable
    if not _is_main(seen.sampled_on_time, seen) and not _is_main(seen.parked, seen):
        # The agent's thread may have lost the CPU while it held the GIL.
        waited = min(waited + seen.agent_runnable, seen.duration - seen.in_call)
    # If no callback was seen running, nothing else could explain the stall, so a shorter wait is enough.
    if _is_main(waited, seen) if own.site else not _is_minor(waited, seen):
        return f"{millis(waited)} ready to run but given no CPU, and {millis(seen.cpu or 0)} of CPU"
    return None


def _computed_through_a_stall(seen: Evidence) -> bool:
    cpu = seen.cpu or 0
    return not _is_minor(cpu, seen) or (cpu >= _OWN_WORK_MS and not _has_many_short_callbacks(seen))


_ALWAYS_RUNNABLE_SHARE = 0.9  # a thread that waits for the GIL often looks runnable too, but for less than this


def _threads_held_it_up(seen: Evidence) -> bool:
    took_the_time = _is_main(seen.others_cpu, seen) and seen.runnable < seen.duration * _ALWAYS_RUNNABLE_SHARE
    return took_the_time or (_is_main(seen.gil_elsewhere, seen) and seen.others_cpu >= _OWN_WORK_MS)


_SEEN_ASLEEP_MS = 15  # most of the interval between two of looptop's readings of the thread's state


def _slept_through_a_stall(seen: Evidence) -> bool:
    """The thread was asleep in a call, for long enough to stall on an idle machine too."""
    if seen.in_call >= _SEEN_ASLEEP_MS:
        return seen.duration - seen.runnable >= shortest_own_stall(seen)
    # To the kernel, the app's wait for a lock looks like a wait for the GIL or the collector. So it is the time at one
    # line that nothing else accounts for.
    others = seen.runnable + seen.agent_runnable + seen.others_cpu + seen.gil_elsewhere + seen.gc + seen.unseen
    asleep = 0 if seen.cpu is None else seen.duration - seen.cpu - others
    return _is_main(seen.parked, seen) and not _is_minor(asleep, seen) and asleep >= _OWN_WORK_MS


def shortest_own_stall(seen: Evidence) -> float:
    return min(seen.threshold, _OWN_WORK_MS)


_PARKED_CPU_SHARE = 1 / 10  # with more CPU than this, a thread that is seen at one spot is computing there


def _may_have_waited_for_the_gil(seen: Evidence) -> bool:
    """A thread that only wants the GIL gets its turns, as the agent's samples do, and so moves on from line to line."""
    if seen.cpu is None:
        return False
    stood_still = _is_main(seen.parked, seen) and seen.cpu < seen.duration * _PARKED_CPU_SHARE
    return _is_minor(seen.cpu, seen) and not stood_still


def _gil_elsewhere(seen: Evidence, own: Blame) -> str | None:
    if not _may_have_waited_for_the_gil(seen):
        return None
    if _is_main(seen.others_cpu, seen):
        return f"other threads used {millis(seen.others_cpu)} of CPU, and the loop {millis(seen.cpu)}"
    if _is_main(seen.gil_elsewhere, seen):
        return f"another thread held the GIL for {millis(seen.gil_elsewhere)}"
    return None


_MANY_CALLBACKS = 4
_MIN_SAMPLES = 3  # a short stall gets only this many samples; that is enough if each saw a different callback
_SLOW_WAIT_MS = 15  # a wait this long in each callback is a blocking call worth fixing


def _has_many_short_callbacks(seen: Evidence) -> bool:
    callbacks = seen.callbacks
    many = callbacks.count >= _MANY_CALLBACKS or callbacks.count == callbacks.samples == _MIN_SAMPLES
    # py-spy is run only when the GIL is held for long, so the time that it saw belongs to one long call.
    return many and _is_minor(callbacks.in_long_ones + seen.seen_from_outside, seen)


def _same_wait_in_many_callbacks(seen: Evidence, own: Blame) -> str | None:
    """Many requests made the same synchronous call, so there is one line to fix."""
    waits_at_one_line = _mostly_waited(seen) and seen.callbacks.typical >= _SLOW_WAIT_MS and _is_main(own.ms, seen)
    return _time_waited(seen) if waits_at_one_line and _has_many_short_callbacks(seen) else None


def _many_short_callbacks(seen: Evidence, own: Blame) -> str | None:
    if not _has_many_short_callbacks(seen):
        return None
    text = f"at least {seen.callbacks.count} short callbacks in a row"
    if seen.cpu is None:
        return text
    waiting = ": they wait more than they compute" if _mostly_waited(seen) else ""
    return f"{text}, with {millis(seen.cpu)} of CPU{waiting}"


def _waiting_on_a_busy_host(seen: Evidence, own: Blame) -> str | None:
    if seen.cpu is None or _is_minor(seen.runnable, seen) or not _slept_through_a_stall(seen):
        return None
    if (asleep := seen.duration - seen.runnable - seen.cpu) <= seen.cpu:
        return None
    return f"{millis(asleep)} waiting, {millis(seen.cpu)} of CPU, and {millis(seen.runnable)} waiting for a free core"


def _computing_on_a_busy_host(seen: Evidence, own: Blame) -> str | None:
    if seen.cpu is None or _is_main(seen.cpu, seen):
        return None
    did_real_work = seen.cpu >= _OWN_WORK_MS or not _is_minor(seen.cpu, seen)
    if did_real_work and _is_main(seen.cpu + seen.runnable, seen):
        return f"{_cpu_used(seen)}, and {millis(seen.runnable)} waiting for a free core"
    return None


_GIL_IN_USE_SHARE = 0.9  # if all threads together used this much CPU, the GIL was nearly always held


def _computing_beside_threads(seen: Evidence, own: Blame) -> str | None:
    if seen.cpu is None or _is_minor(seen.cpu, seen) or _is_main(seen.cpu, seen):
        return None
    if seen.cpu + seen.others_cpu >= seen.duration * _GIL_IN_USE_SHARE:
        return f"{_cpu_used(seen)}, sharing the GIL with other threads"
    return None


def _computing(seen: Evidence, own: Blame) -> str | None:
    if seen.cpu is None:
        return None
    # In a mixed stall the cause is that of the blamed line, so that the advice fits it.
    computes = _line_computes(own) or (_is_main(seen.cpu, seen) and not _line_waits(own))
    return _cpu_used(seen) if computes else None


def _cpu_used(seen: Evidence) -> str:
    collecting = "" if _is_minor(seen.gc, seen) else f", {millis(seen.gc)} of it collecting garbage"
    return f"{millis(seen.cpu)} of CPU in {millis(seen.duration)}{collecting}"


def _waiting_in_a_call(seen: Evidence, own: Blame) -> str | None:
    if seen.cpu is None:
        return None
    left_its_poll = seen.idle is not None and not _is_main(seen.idle, seen) and _is_main(seen.sampled_on_time, seen)
    if left_its_poll or not _is_minor(max(seen.in_callback, seen.unanswered, seen.in_call), seen):
        return _time_waited(seen)
    return None


def _time_waited(seen: Evidence) -> str:
    return f"{millis(seen.duration - (seen.cpu or 0))} waiting, {millis(seen.cpu or 0)} of CPU"


RULES: list[tuple[Cause, Callable[[Evidence, Blame], str | None]]] = [
    (Cause.SUSPENDED, _stopped),
    (Cause.SUSPENDED, _machine_paused),
    (Cause.MICROTASKS, _refilling_queue),  # before gc: a chain of promises makes much garbage
    (Cause.STARVED, _no_cpu_given),  # before gc: a short collection takes long without a CPU
    (Cause.UNKNOWN, _collection_without_cpu),
    (Cause.CPU, _call_that_makes_garbage),
    (Cause.GC, _collecting),
    (Cause.GIL, _gil_elsewhere),
    (Cause.BLOCKING_CALL, _same_wait_in_many_callbacks),
    (Cause.SATURATION, _many_short_callbacks),
    (Cause.BLOCKING_CALL, _waiting_on_a_busy_host),
    (Cause.CPU, _computing_on_a_busy_host),
    (Cause.CPU, _computing_beside_threads),
    (Cause.CPU, _computing),
    (Cause.BLOCKING_CALL, _waiting_in_a_call),
]

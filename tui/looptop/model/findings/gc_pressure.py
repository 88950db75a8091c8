"""The garbage collector stalls the loop, or takes much of its time."""

from collections.abc import Iterator

from looptop.formatting import count, duration, percent
from looptop.model.cause import Cause
from looptop.model.findings.finding import Facts, Finding

_REPEATED_PAUSES = 3
_LONG_PAUSE_MS = 100
_HEAVY_SHARE = 0.1


def find(facts: Facts) -> Iterator[Finding]:
    load, pauses, remedy = facts.resources.gc_load, facts.without_site(Cause.GC), facts.remedies.gc
    if pauses and (
        pauses.count - pauses.stretched >= _REPEATED_PAUSES
        or pauses.worst.duration - pauses.worst.cpu_wait >= _LONG_PAUSE_MS
    ):
        stalls, longest = count(pauses.count, "stall"), duration(pauses.worst.duration)
        yield Finding(
            f"Garbage collection caused {stalls} of up to {longest}: {remedy}.", is_open=facts.is_recent(pauses.last_at)
        )
    elif load and load.share >= _HEAVY_SHARE:
        text = f"Garbage collection took {percent(load.share)} of {duration(load.span)}: {remedy}."
        yield Finding(text, is_open=facts.is_recent(load.until), tab="Live")

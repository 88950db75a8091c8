"""One very long stall."""

from collections.abc import Iterator

from looptop.formatting import duration
from looptop.model.cause import Cause
from looptop.model.findings.finding import Facts, Finding

_SPIKE_MS = 1000


def find(facts: Facts) -> Iterator[Finding]:
    longest = max((total.worst for total in facts.sites), key=lambda stall: stall.blocked, default=None)
    if longest and longest.blocked > _SPIKE_MS:
        reached = f"Lag reached {duration(longest.blocked)}, and every request waited with it"
        text = (
            f"{reached}. {longest.advice}"
            if longest.cause is Cause.STARVED
            else f"{reached}: fix the longest stall first."
        )
        yield Finding(
            text, longest.site, route=longest.route, is_open=facts.is_recent(longest.start + longest.duration)
        )

"""One very long stall."""

from collections.abc import Iterator

from looptop.formatting import duration
from looptop.model.cause import Cause
from looptop.model.findings.finding import Facts, Finding
from looptop.model.stalls.advice import SHORTAGES

_SPIKE_MS = 1000
_WAITING_SHARE = 3 / 4  # with this much spent waiting for a CPU, the stall's own cause matters little


def find(facts: Facts) -> Iterator[Finding]:
    longest = max((total.worst for total in facts.sites), key=lambda stall: stall.blocked, default=None)
    if longest and longest.blocked > _SPIKE_MS:
        reached = f"Lag reached {duration(longest.blocked)}, and every request waited with it"
        ending = "fix the longest stall first"
        if longest.shortage and (longest.cause is Cause.STARVED or longest.cpu_wait > longest.blocked * _WAITING_SHARE):
            ending = "{}, so {}".format(*SHORTAGES[longest.shortage])
        text = f"{reached}: {ending}."
        yield Finding(
            text, longest.site, route=longest.route, is_open=facts.is_recent(longest.start + longest.duration)
        )

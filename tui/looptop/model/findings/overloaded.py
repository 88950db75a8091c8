"""The loop has more work than time."""

from collections.abc import Iterator

from looptop.formatting import count, duration, percent
from looptop.model.cause import Cause
from looptop.model.findings.finding import Facts, Finding

_LASTING_MS = 3000
_REPEATED_BURSTS = 3
_LONG_BURSTS_MS = 1000
_REMEDY = "run more processes, or limit how much work is let in at once"


def find(facts: Facts) -> Iterator[Finding]:
    overload, bursts = facts.trends.overload, facts.without_site(Cause.SATURATION)
    if overload and overload.span >= _LASTING_MS:
        yield Finding(f"The loop was {percent(overload.elu)} busy for {duration(overload.span)}: {_REMEDY}.")
    elif bursts and (bursts.count >= _REPEATED_BURSTS or bursts.blocked >= _LONG_BURSTS_MS):
        stalls = count(bursts.count, "stall")
        yield Finding(f"Short callbacks piled up for {duration(bursts.blocked)} in {stalls}: {_REMEDY}.")

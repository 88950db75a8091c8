"""One very long stall."""

from collections.abc import Iterator

from looptop.formatting import duration
from looptop.model.findings.finding import Facts, Finding

_SPIKE_MS = 1000


def find(facts: Facts) -> Iterator[Finding]:
    if facts.max_lag > _SPIKE_MS:
        lag = duration(facts.max_lag)
        yield Finding(f"Lag reached {lag}, and every request waited with it: fix the longest stall first.")

"""A line caused a stall."""

from collections.abc import Iterator

from looptop.formatting import count, duration
from looptop.model.cause import Cause
from looptop.model.findings.finding import Facts, Finding

_MAX_SITES = 3


def find(facts: Facts) -> Iterator[Finding]:
    blamed = [total for total in facts.sites if total.worst.site and total.worst.cause is not Cause.UNKNOWN]
    for total in blamed[:_MAX_SITES]:
        worst, cost = total.worst, f"{duration(total.blocked)} in {count(total.count, 'stall')}"
        yield Finding(f"{worst.where} blocked the loop for {cost}. {worst.advice}", worst.site)

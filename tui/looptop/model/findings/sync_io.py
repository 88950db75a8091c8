"""Synchronous I/O on the loop, however short. Only --trace-sync-io counts it."""

from collections.abc import Iterator

from looptop.formatting import count, printable
from looptop.model.findings.finding import Facts, Finding

_MAX_SITES = 10


def find(facts: Facts) -> Iterator[Finding]:
    for each in facts.resources.sync_calls[:_MAX_SITES]:
        calls = count(each.count, f"synchronous {printable(each.call)} call")
        text = f"{each.site.short} made {calls} on the loop: {facts.remedies.sync_io}."
        yield Finding(text, each.site, each.call, is_open=facts.is_recent(each.last_at), tab="Live")

"""Jobs queue for a pool, while lag stays low."""

from collections import Counter
from collections.abc import Iterator

from looptop.formatting import count, duration, printable
from looptop.model.findings.finding import Facts, Finding
from looptop.model.resources.view import Pool

_STARVED_MS = 500
_ANY_POOL_REMEDY = "make the pool larger, or give slow jobs a pool of their own"


def find(facts: Facts) -> Iterator[Finding]:
    starved_now = {pool.name for pool in facts.resources.pools or () if pool.waiting >= _STARVED_MS}
    for pool in facts.resources.longest_queues:
        if pool.waiting >= _STARVED_MS:
            site = next((site for site, _ in Counter(pool.running).most_common(1)), None)
            running = f", while they ran {site.short}" if site else ""
            text = f"{_queue(pool)}{running}: {facts.remedies.pools.get(pool.name, _ANY_POOL_REMEDY)}."
            yield Finding(text, site, pool.name, is_open=pool.name in starved_now, tab="Live")


def _queue(pool: Pool) -> str:
    noun = "thread" if pool.kind == "thread" else "worker"
    workers = count(pool.size, noun) if pool.size else f"{noun}s"
    jobs = f"Up to {count(pool.queued, 'job')}" if pool.queued else "Jobs"
    return f"{jobs} queued for the {printable(pool.name)} pool's {workers}, for {duration(pool.waiting)} on end"

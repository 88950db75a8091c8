"""Jobs queue for a pool, while lag stays low."""

from collections.abc import Iterator

from looptop.formatting import count, duration, printable
from looptop.model.findings.finding import Facts, Finding

_STARVED_MS = 500
_ANY_POOL_REMEDY = "make the pool larger, or give slow jobs a pool of their own"


def find(facts: Facts) -> Iterator[Finding]:
    for pool in facts.resources.longest_queues:
        if pool.waiting >= _STARVED_MS:
            threads = count(pool.size, "thread") if pool.size else "threads"
            jobs = f"Up to {count(pool.queued, 'job')}" if pool.queued else "Jobs"
            remedy = facts.remedies.pools.get(pool.name, _ANY_POOL_REMEDY)
            queue = f"{jobs} queued for the {printable(pool.name)} pool's {threads}"
            yield Finding(f"{queue}, for {duration(pool.waiting)} on end: {remedy}.", subject=pool.name)

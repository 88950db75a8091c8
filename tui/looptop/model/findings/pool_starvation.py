"""Jobs queue for a pool of threads, or a route's requests for a connection or a turn, while lag stays low."""

from collections import Counter
from collections.abc import Iterator

from looptop.formatting import count, duration, percent, printable
from looptop.model.findings.finding import Facts, Finding, at_site, in_route
from looptop.model.resources.view import Pool

_STARVED_MS = 500
_ANY_POOL_REMEDY = "make the pool larger, or give slow jobs a pool of their own"
_TURN_REMEDY = "hold each place for less time, or allow more at once"
_LOOKUP_REMEDY = "keep connections alive, cache the lookups, or raise UV_THREADPOOL_SIZE"
_MAX_ROUTES = 10


def find(facts: Facts) -> Iterator[Finding]:
    starved_now = {pool.name for pool in facts.resources.pools or () if pool.waiting >= _STARVED_MS}
    for pool in facts.resources.longest_queues:
        if pool.waiting >= _STARVED_MS:
            site = next((site for site, _ in Counter(pool.running).most_common(1)), None)
            route = facts.thread_routes().get(site) if site else None
            running = f", while they ran {site.short}{in_route(route)}" if site else ""
            text = f"{_queue(pool)}{running}: {facts.remedies.pools.get(pool.name, _ANY_POOL_REMEDY)}."
            yield Finding(text, site, pool.name, route, is_open=pool.name in starved_now, tab="Live")
    for each in facts.starved[:_MAX_ROUTES]:
        share = f"{percent(each.ms / each.latency)} of its {duration(each.latency)}"
        remedy = _LOOKUP_REMEDY if "lookup" in each.on else _TURN_REMEDY
        text = (
            f"{printable(each.route)} spends {share} waiting for a {printable(each.on)}{at_site(each.site)}: {remedy}."
        )
        yield Finding(text, each.site, f"{each.on} in {each.route}", each.route, each.is_open, tab="Routes")


def _queue(pool: Pool) -> str:
    noun = "thread" if pool.kind == "thread" else "worker"
    workers = count(pool.size, noun) if pool.size else f"{noun}s"
    jobs = f"Up to {count(pool.queued, 'job')}" if pool.queued else "Jobs"
    return f"{jobs} queued for the {printable(pool.name)} pool's {workers}, for {duration(pool.waiting)} on end"

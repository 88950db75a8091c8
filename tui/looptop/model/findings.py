"""Small named rules. Each gives sentences with the measured value and the remedy, and a healthy loop gets none."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from looptop.model.languages.language import Remedies
from looptop.model.pressure import Pressure
from looptop.model.snapshot import Cause, Finding, SiteTotal
from looptop.model.trends import Trends
from looptop.words import count, duration, percent, printable

_MAX_SITES = 3
_MAX_SYNC_SITES = 10
_OVERLOAD_MS = 3000
_STARVED_POOL_MS = 500
_GC_SHARE = 0.1
_GC_PAUSE_MS = 100
_SPIKE_MS = 1000
_REPEATED = 3
_ANY_POOL_REMEDY = "make the pool larger, or give slow jobs a pool of their own"


class Facts(NamedTuple):
    sites: tuple[SiteTotal, ...]
    max_lag: float
    trends: Trends
    pressure: Pressure
    remedies: Remedies

    def without_site(self, cause: Cause) -> SiteTotal | None:
        return next((total for total in self.sites if total.worst.cause is cause and not total.worst.site), None)


def _blocking_site(facts: Facts) -> Iterator[str]:
    blamed = [total for total in facts.sites if total.worst.site and total.worst.cause is not Cause.UNKNOWN]
    for total in blamed[:_MAX_SITES]:
        cost = f"{duration(total.blocked)} in {count(total.count, 'stall')}"
        yield f"{total.worst.where} blocked the loop for {cost}. {total.worst.advice}"


def _overloaded(facts: Facts) -> Iterator[str]:
    remedy = "run more processes, or limit how much work is let in at once"
    overload, bursts = facts.trends.overload, facts.without_site(Cause.SATURATION)
    if overload and overload.span >= _OVERLOAD_MS:
        yield f"The loop was {percent(overload.elu)} busy for {duration(overload.span)}: {remedy}."
    elif bursts and (bursts.count >= _REPEATED or bursts.blocked >= _SPIKE_MS):
        stalls = count(bursts.count, "stall")
        yield f"Short callbacks piled up for {duration(bursts.blocked)} in {stalls}: {remedy}."


def _pool_starvation(facts: Facts) -> Iterator[str]:
    for pool in facts.pressure.longest_queues.values():
        if pool.waiting >= _STARVED_POOL_MS:
            threads = count(pool.size, "thread") if pool.size else "threads"
            jobs = f"Up to {count(pool.queued, 'job')}" if pool.queued else "Jobs"
            remedy = facts.remedies.pools.get(pool.name, _ANY_POOL_REMEDY)
            name = printable(pool.name)
            yield f"{jobs} queued for the {name} pool's {threads}, for {duration(pool.waiting)} on end: {remedy}."


def _gc_pressure(facts: Facts) -> Iterator[str]:
    remedy = facts.remedies.gc
    load, pauses = facts.pressure.gc_load, facts.without_site(Cause.GC)
    if pauses and (pauses.count >= _REPEATED or pauses.worst.duration >= _GC_PAUSE_MS):
        stalls, longest = count(pauses.count, "stall"), duration(pauses.worst.duration)
        yield f"Garbage collection caused {stalls} of up to {longest}: {remedy}."
    elif load and load.share >= _GC_SHARE:
        yield f"Garbage collection took {percent(load.share)} of {duration(load.span)}: {remedy}."


def _sync_io(facts: Facts) -> Iterator[str]:
    for each in facts.pressure.sync_calls()[:_MAX_SYNC_SITES]:
        calls = count(each.count, f"synchronous {printable(each.call)} call")
        yield f"{each.site.short} made {calls} on the loop: {facts.remedies.sync_io}."


def _lag_creep(facts: Facts) -> Iterator[str]:
    if creep := facts.trends.creep:
        growth = f"from {duration(creep.before)} to {duration(creep.after)} over {duration(creep.span)}"
        yield f"Mean lag crept {growth}: look for a backlog, a leak, or a collection that keeps growing."


def _lag_step(facts: Facts) -> Iterator[str]:
    if step := facts.trends.step:
        jump = f"from {duration(step.before)} to {duration(step.after)} and stayed there for {duration(step.span)}"
        yield f"Mean lag jumped {jump}: look at what changed then, such as traffic, a setting or a new task."


def _lag_spike(facts: Facts) -> Iterator[str]:
    if facts.max_lag > _SPIKE_MS:
        yield f"Lag reached {duration(facts.max_lag)}, and every request waited with it: fix the longest stall first."


_RULES: dict[str, Callable[[Facts], Iterator[str]]] = {
    "blocking-site": _blocking_site,
    "overloaded": _overloaded,
    "pool-starvation": _pool_starvation,
    "gc-pressure": _gc_pressure,
    "sync-io": _sync_io,
    "lag-creep": _lag_creep,
    "lag-step": _lag_step,
    "lag-spike": _lag_spike,
}


def find(facts: Facts) -> tuple[Finding, ...]:
    return tuple(Finding(name, text) for name, rule in _RULES.items() for text in rule(facts))

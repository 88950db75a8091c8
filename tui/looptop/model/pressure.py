"""Trouble that lag does not show: queues at thread pools, time in the collector, and short synchronous calls."""

from collections import deque
from typing import NamedTuple

from looptop.model.snapshot import Place, SyncCall
from looptop.wire.messages import Counters, Pool

_GC_SPAN_MS = 3000
_MAX_POOLS = 8
_MAX_SYNC_SITES = 200


class GcLoad(NamedTuple):
    share: float
    span: float


class Pressure:
    def __init__(self) -> None:
        self.longest_queues: dict[str, Pool] = {}  # each pool at its longest wait, with its deepest queue
        self.gc_load: GcLoad | None = None
        self._gc_totals: deque[tuple[float, float]] = deque(maxlen=64)
        self._sync_calls: dict[tuple[str, Place], int] = {}

    def add_counters(self, counters: Counters) -> None:
        for pool in counters.pools:
            old = self.longest_queues.get(pool.name)
            if old is None and len(self.longest_queues) >= _MAX_POOLS:
                continue
            worst = pool if old is None or pool.waiting > old.waiting else old
            queued = max(pool.queued or 0, (old and old.queued) or 0) or pool.queued
            self.longest_queues[pool.name] = Pool(pool.name, worst.busy, worst.size, queued, worst.waiting)
        if counters.gc:
            self._add_gc_total(counters.at, counters.gc.total)

    def add_sync_call(self, call: str, site: Place, times: int) -> None:
        if (call, site) in self._sync_calls or len(self._sync_calls) < _MAX_SYNC_SITES:
            self._sync_calls[call, site] = self._sync_calls.get((call, site), 0) + times

    def sync_calls(self) -> tuple[SyncCall, ...]:
        calls = (SyncCall(call, site, times) for (call, site), times in self._sync_calls.items())
        return tuple(sorted(calls, key=lambda each: -each.count))

    def _add_gc_total(self, at: float, total: float) -> None:
        earlier = next(((then, was) for then, was in reversed(self._gc_totals) if at - then >= _GC_SPAN_MS), None)
        self._gc_totals.append((at, total))
        if earlier:
            load = GcLoad((total - earlier[1]) / (at - earlier[0]), at - earlier[0])
            self.gc_load = max(load, self.gc_load or load)

from collections import deque
from statistics import fmean

from msgspec.structs import replace

from looptop.model.code.code import Code
from looptop.model.code.frames import Frame, Origin, choose_site
from looptop.model.events import ProcessReading
from looptop.model.resources.cpu import CpuWaits
from looptop.model.resources.view import Collections, GcLoad, Pool, ResourcesView, SyncCall
from looptop.wire import messages as wire

_GC_SPAN_MS = 3000
_MAX_GC_TOTALS = 64
_MAX_POOLS = 32
_MAX_SYNC_SITES = 200


class ResourcesState:
    def __init__(self, code: Code, cpu: CpuWaits, counts_from: float, threshold_ms: float) -> None:
        self._code, self._cpu, self._threshold_ms = code, cpu, threshold_ms
        self._pools: tuple[Pool, ...] = ()
        self._counters: wire.Counters | None = None
        self._readings: deque[ProcessReading] = deque(maxlen=_MAX_GC_TOTALS)
        self.reset(counts_from)

    def reset(self, counts_from: float) -> None:
        self._counts_from = counts_from
        self._longest_queues: dict[str, Pool] = {}
        self._gc_load: GcLoad | None = None
        self._gc_totals: deque[tuple[float, wire.Collections]] = deque(maxlen=_MAX_GC_TOTALS)
        self._sync_calls: dict[tuple[str, Frame], SyncCall] = {}

    def add_counters(self, counters: wire.Counters) -> None:
        self._counters, self._pools = counters, tuple(map(self._pool, counters.pools))
        if counters.at >= self._counts_from:
            for pool in self._pools:  # a queue may be older than the end of the warm-up, or than a reset
                self._add_pool(replace(pool, waiting=min(pool.waiting, counters.at - self._counts_from)))
            if counters.gc:
                self._add_gc_total(counters.at, counters.gc)

    def add_reading(self, reading: ProcessReading) -> None:
        self._readings.append(reading)

    def add_sync_call(self, message: wire.SyncIo, at: float) -> None:
        call, site = message.call, choose_site(self._code.callback(message.stack))
        if site and ((call, site) in self._sync_calls or len(self._sync_calls) < _MAX_SYNC_SITES):
            old = self._sync_calls.get((call, site))
            self._sync_calls[call, site] = SyncCall(call, site, message.count + (old.count if old else 0), at)

    def view(self, reading: ProcessReading | None) -> ResourcesView:
        view = ResourcesView(
            longest_queues=tuple(self._longest_queues.values()),
            gc_load=self._gc_load,
            sync_calls=tuple(sorted(self._sync_calls.values(), key=lambda each: -each.count)),
        )
        if reading:
            usage = {"cpu": reading.cpu, "rss_bytes": reading.rss_bytes, "threads": reading.threads}
            view = replace(view, connections=reading.connections, **usage)
        if counters := self._counters:
            gc = counters.gc and Collections(counters.gc.count, counters.gc.total, counters.gc.longest)
            heap_bytes, pools = counters.heap and counters.heap.used, self._pools
            view = replace(
                view, tasks=counters.tasks, handles=counters.handles, heap_bytes=heap_bytes, gc=gc, pools=pools
            )
        return view

    def _add_pool(self, pool: Pool) -> None:
        old = self._longest_queues.get(pool.name)
        if old is None:
            if len(self._longest_queues) < _MAX_POOLS:
                self._longest_queues[pool.name] = pool
            return
        deepest = max(pool.queued or 0, old.queued or 0) or pool.queued
        longer = pool if pool.waiting > old.waiting else old
        self._longest_queues[pool.name] = replace(longer, queued=deepest, running=longer.running or old.running)

    def _add_gc_total(self, at: float, gc: wire.Collections) -> None:
        earlier = next(((then, was) for then, was in reversed(self._gc_totals) if at - then >= _GC_SPAN_MS), None)
        self._gc_totals.append((at, gc))
        if not earlier:
            return
        then, was = earlier
        if (ms := gc.total - was.total) >= (gc.count - was.count) * self._threshold_ms:
            return  # pauses this long are stalls, and each is judged on its own evidence
        # Collections are timed by the clock, so on a crowded host they include the wait for a CPU.
        used = [each.cpu for each in self._readings if each.at > then and each.cpu is not None]
        cpu, waiting = min(fmean(used or [1]), 1), self._cpu.waited(then, at) / (at - then)
        running_share = cpu / (cpu + waiting) if waiting else 1
        load = GcLoad(min(ms / (at - then) * running_share, max(used, default=1)), at - then, at)
        self._gc_load = max(load, self._gc_load or load)

    def _pool(self, pool: wire.Pool) -> Pool:
        sites = (choose_site(self._code.frames(stack)) for stack in pool.running)
        running = tuple(site for site in sites if site and site.origin is not Origin.RUNTIME)
        return Pool(pool.name, pool.busy, pool.size, pool.queued, pool.waiting, pool.kind, running)

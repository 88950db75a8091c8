from collections.abc import Iterator

from looptop.formatting import count, duration, megabytes
from looptop.model.report.merge import last_to_run
from looptop.model.report.totals import Totals
from looptop.model.report.view import Report
from looptop.model.snapshot import LoopSnapshot
from looptop.outputs.topics.parts import MetricSpec, Series

METRICS: tuple[MetricSpec, ...] = (
    MetricSpec("tasks", "gauge", "Tasks on the loop that are not done."),
    MetricSpec("handles", "gauge", "Handles, requests and timers that keep a Node.js loop alive."),
    MetricSpec("connections", "gauge", "Open TCP connections of the loop's process."),
    MetricSpec("heap_bytes", "gauge", "The JavaScript heap in use."),
    MetricSpec("pool_queued_jobs", "gauge", "Jobs that wait for a thread or process pool.", ("pool",)),
    MetricSpec("pool_wait_seconds", "gauge", "For how long a pool's queue has not been empty.", ("pool",)),
    MetricSpec("gc_collections", "counter", "Garbage collections."),
    MetricSpec("gc_seconds", "counter", "Time in the garbage collector."),
)


def summary(report: Report) -> Iterator[str]:
    """The last readings, of the loops that ran last."""
    loops = last_to_run(report.loops)
    each_process = {loop.pid: loop for loop in reversed(loops)}.values()  # its first loop, and not a worker thread's
    counted = {
        "task": [loop.counts.tasks for loop in loops],
        "handle": [loop.counts.handles for loop in loops],
        "connection": [loop.counts.connections for loop in each_process],
        "queued job": [pool.queued for loop in loops for pool in loop.pools or ()],
    }
    known = {noun: [number for number in numbers if number is not None] for noun, numbers in counted.items()}
    parts = [count(sum(numbers), noun) for noun, numbers in known.items() if numbers]
    if heaps := [loop.counts.heap_bytes for loop in loops if loop.counts.heap_bytes is not None]:
        parts.append(f"a heap of {megabytes(sum(heaps))}")
    if collections := [loop.gc for loop in each_process if loop.gc]:
        times = count(sum(gc.count for gc in collections), "collection")
        parts.append(f"{times} that took {duration(sum(gc.total_ms for gc in collections))}")
    if parts:
        yield f"  At the last reading: {', '.join(parts)}"


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    seen = loop.resources
    yield from (Series(name, getattr(seen, name)) for name in ("tasks", "handles", "connections", "heap_bytes"))
    for pool in {pool.name: pool for pool in seen.pools or ()}.values():
        yield Series("pool_queued_jobs", pool.queued, (pool.name,))
        yield Series("pool_wait_seconds", pool.waiting / 1000, (pool.name,))
    if seen.gc:
        yield Series("gc_collections", seen.gc.count)
        yield Series("gc_seconds", seen.gc.total / 1000)

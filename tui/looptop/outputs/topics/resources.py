from collections.abc import Iterator

from looptop.formatting import count, duration, megabytes
from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot
from looptop.outputs.topics.parts import Json, MetricSpec, Series, frame_json

METRICS: tuple[MetricSpec, ...] = (
    MetricSpec("tasks", "gauge", "Tasks on the loop that are not done."),
    MetricSpec("handles", "gauge", "Handles, requests and timers that keep a Node.js loop alive."),
    MetricSpec("connections", "gauge", "Established TCP connections of the loop's process."),
    MetricSpec("heap_bytes", "gauge", "The JavaScript heap in use."),
    MetricSpec("pool_queued_jobs", "gauge", "Jobs that wait for a thread or process pool.", "pool"),
    MetricSpec("pool_wait_seconds", "gauge", "For how long a pool's queue has not been empty.", "pool"),
    MetricSpec("gc_collections", "counter", "Garbage collections."),
    MetricSpec("gc_seconds", "counter", "Time in the garbage collector."),
)


def loop_json(loop: LoopSnapshot, report: Report) -> Json:
    seen, longest = loop.resources, {pool.name: pool.waiting for pool in loop.resources.longest_queues}
    pools = [
        {"name": pool.name, "size": pool.size, "busy": pool.busy, "queued": pool.queued}
        | {"longest_wait_ms": round(longest.get(pool.name, pool.waiting), 2)}
        for pool in seen.pools or ()
    ]
    return {
        "counts": {
            name: getattr(seen, name) for name in ("tasks", "handles", "connections", "heap_bytes", "rss_bytes")
        },
        "pools": None if seen.pools is None else pools,
        "gc": seen.gc and {"count": seen.gc.count, "total_ms": seen.gc.total, "longest_ms": seen.gc.longest},
        "sync_io": [
            {"call": each.call, "site": frame_json(each.site), "count": each.count} for each in seen.sync_calls
        ],
    }


def summary(report: Report) -> Iterator[str]:
    """The last readings, of all loops together."""
    each_loop = [loop.resources for loop in report.snapshot.loops]
    each_process = {loop.source: loop.resources for loop in report.snapshot.loops}.values()
    counted = {
        "task": [seen.tasks for seen in each_loop if seen.tasks is not None],
        "handle": [seen.handles for seen in each_loop if seen.handles is not None],
        "connection": [seen.connections for seen in each_process if seen.connections is not None],
        "queued job": [pool.queued for seen in each_loop for pool in seen.pools or () if pool.queued is not None],
    }
    parts = [count(sum(numbers), noun) for noun, numbers in counted.items() if numbers]
    if heaps := [seen.heap_bytes for seen in each_loop if seen.heap_bytes is not None]:
        parts.append(f"a heap of {megabytes(sum(heaps))}")
    if collections := [seen.gc for seen in each_process if seen.gc]:
        times = count(sum(gc.count for gc in collections), "collection")
        parts.append(f"{times} that took {duration(sum(gc.total for gc in collections))}")
    if parts:
        yield f"  At the last reading: {', '.join(parts)}"


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    seen = loop.resources
    yield from (Series(name, getattr(seen, name)) for name in ("tasks", "handles", "connections", "heap_bytes"))
    for pool in {pool.name: pool for pool in seen.pools or ()}.values():
        yield Series("pool_queued_jobs", pool.queued, pool.name)
        yield Series("pool_wait_seconds", pool.waiting / 1000, pool.name)
    if seen.gc:
        yield Series("gc_collections", seen.gc.count)
        yield Series("gc_seconds", seen.gc.total / 1000)

from collections.abc import Iterator

from looptop.formatting import count, duration, millis, percent
from looptop.model.lag.view import LAG_BOUNDS_MS, Figures
from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot, LoopState
from looptop.outputs.topics.parts import MAX_LOOPS_IN_SUMMARY, Json, MetricSpec, Series, loop_name, most_blocked

METRICS: tuple[MetricSpec, ...] = (
    MetricSpec("lag_seconds", "histogram", "How late heartbeats fired, counting those that lag swallowed."),
    MetricSpec("utilization_ratio", "gauge", "The share of the last 10 s that the loop was not waiting for events."),
    MetricSpec("busy_seconds", "counter", "Time that the loop was not waiting for events."),
    MetricSpec("heartbeats", "counter", "Heartbeats that fired."),
    MetricSpec("heartbeats_missed", "counter", "Heartbeats that lag swallowed."),
)


def loop_json(loop: LoopSnapshot, report: Report) -> Json:
    return figures_json(loop.lag.overall)


def figures_json(figures: Figures) -> Json:
    lag = figures.lag
    return {
        "lag_ms": {name: lag and round(getattr(lag, name), 2) for name in ("p50", "p90", "p99", "max")},
        "elu": None if figures.elu is None else round(figures.elu, 4),
        "heartbeats": {"seen": figures.seen, "expected": figures.expected},
    }


def summary(report: Report) -> Iterator[str]:
    for loop in most_blocked(report)[:MAX_LOOPS_IN_SUMMARY]:
        figures, stalls = loop.lag.overall, loop.stalls
        yield f"  {loop_name(loop)}: {count(stalls.count, 'stall')}, blocked for {duration(stalls.blocked)}"
        if lag := figures.lag:
            yield f"    lag p50 {millis(lag.p50)}, p90 {millis(lag.p90)}, p99 {millis(lag.p99)}, max {millis(lag.max)}"
        dropped = f", {count(loop.events_dropped, 'event')} dropped" if loop.events_dropped else ""
        if figures.expected:
            yield f"    ELU {percent(figures.elu)}, {figures.seen:,} of {figures.expected:,} heartbeats{dropped}"
        else:
            yield f"    no heartbeat fell within the watch{dropped}"
    if (more := report.snapshot.loop_count - MAX_LOOPS_IN_SUMMARY) > 0:
        yield f"  and {count(more, 'more loop')}"


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    lag = totals.lag
    buckets = [(str(ms / 1000), beats) for ms, beats in zip(LAG_BOUNDS_MS, lag.lags_up_to, strict=True)]
    yield Series("lag_seconds", lag.lag_sum / 1000, buckets=(*buckets, ("+Inf", lag.expected)))
    yield Series("utilization_ratio", loop.lag.recent.elu if loop.state is LoopState.RUNNING else None)
    yield Series("busy_seconds", lag.busy and lag.busy / 1000)
    yield Series("heartbeats", lag.seen)
    yield Series("heartbeats_missed", lag.expected - lag.seen)

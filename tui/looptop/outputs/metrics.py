"""Prometheus metrics, worked out afresh for each scrape, so the series of an ended process go away by themselves."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from looptop.model.account import LAG_BOUNDS_MS, Totals
from looptop.model.snapshot import Cause, LoopSnapshot, LoopState, Snapshot
from looptop.words import printable

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_LABELS = ["pid", "thread", "runtime"]


def render_metrics(snapshot: Snapshot, totals: dict[str, Totals]) -> bytes:
    return generate_latest(_Scrape(snapshot, totals))


class _Scrape(Collector):
    def __init__(self, snapshot: Snapshot, totals: dict[str, Totals]) -> None:
        self._snapshot, self._totals = snapshot, totals

    def collect(self) -> list[Metric]:
        def counter(name: str, text: str, *more_labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"looptop_{name}", text, labels=[*_LABELS, *more_labels])

        def gauge(name: str, text: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"looptop_{name}", text, labels=_LABELS)

        lag = HistogramMetricFamily(
            "looptop_lag_seconds", "How late heartbeats fired, counting those that lag swallowed.", labels=_LABELS
        )
        elu = gauge("utilization_ratio", "The share of the last 10 s that the loop was not waiting for events.")
        current = gauge("current_stall_seconds", "How long the stall that is going on has lasted, or 0.")
        busy = counter("busy_seconds", "Time that the loop was not waiting for events.")
        blocked = counter("blocked_seconds", "Time in stalls that have ended.")
        seen = counter("heartbeats", "Heartbeats that fired.")
        missed = counter("heartbeats_missed", "Heartbeats that lag swallowed.")
        stalls = counter("stalls", "Stalls that have ended.", "cause")
        for labels, loop in _labelled(self._snapshot):
            totals = self._totals[loop.id]
            buckets = [(str(ms / 1000), n) for ms, n in zip(LAG_BOUNDS_MS, totals.lags_up_to, strict=True)]
            lag.add_metric(labels, [*buckets, ("+Inf", totals.expected)], totals.lag_sum / 1000)
            if loop.recent.elu is not None and loop.state is LoopState.RUNNING:
                elu.add_metric(labels, loop.recent.elu)
            going_on = loop.current_stall if loop.state is LoopState.RUNNING else None
            current.add_metric(labels, going_on.duration / 1000 if going_on else 0)
            if totals.busy is not None:
                busy.add_metric(labels, totals.busy / 1000)
            blocked.add_metric(labels, totals.blocked / 1000)
            seen.add_metric(labels, totals.seen)
            missed.add_metric(labels, totals.expected - totals.seen)
            for cause in Cause:  # from 0, or increase() would miss the first stall
                stalls.add_metric([*labels, cause.value], totals.stalls.get(cause, 0))
        return [lag, elu, current, busy, blocked, seen, missed, stalls]


def _labelled(snapshot: Snapshot) -> Iterator[tuple[list[str], LoopSnapshot]]:
    """Threads may share a name, and Prometheus drops a series that comes twice."""
    taken = set()
    for loop in snapshot.loops:
        if loop.state is not LoopState.ENDED:
            labels = [str(loop.pid), printable(loop.thread), printable(loop.runtime)]
            if tuple(labels) in taken:
                labels[1] += f" ({loop.id})"
            taken.add(tuple(labels))
            yield labels, loop

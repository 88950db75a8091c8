"""Prometheus metrics, worked out afresh for each scrape, so the series of an ended process go away by themselves."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from looptop.formatting import printable
from looptop.model.report import Totals
from looptop.model.snapshot import LoopSnapshot, LoopState, Snapshot
from looptop.outputs.topics import TOPICS
from looptop.outputs.topics.parts import MetricSpec

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_LABELS = ["pid", "thread", "runtime"]


def render_metrics(snapshot: Snapshot, totals: dict[str, Totals]) -> bytes:
    return generate_latest(_Scrape(snapshot, totals))


class _Scrape(Collector):
    def __init__(self, snapshot: Snapshot, totals: dict[str, Totals]) -> None:
        self._snapshot, self._totals = snapshot, totals

    def collect(self) -> list[Metric]:
        families = {spec.name: _family(spec) for topic in TOPICS for spec in topic.METRICS}
        for labels, loop in _labelled(self._snapshot):
            for name, value, label, buckets in (
                s for topic in TOPICS for s in topic.series(loop, self._totals[loop.id])
            ):
                family = families[name]
                if isinstance(family, HistogramMetricFamily):
                    family.add_metric(labels, buckets, value)
                elif value is not None:
                    family.add_metric(labels if label is None else [*labels, printable(label)], value)
        return list(families.values())


def _family(spec: MetricSpec) -> CounterMetricFamily | GaugeMetricFamily | HistogramMetricFamily:
    name, labels = f"looptop_{spec.name}", [*_LABELS, spec.label] if spec.label else _LABELS
    if spec.kind == "histogram":
        return HistogramMetricFamily(name, spec.text, labels=labels)
    return (CounterMetricFamily if spec.kind == "counter" else GaugeMetricFamily)(name, spec.text, labels=labels)


def _labelled(snapshot: Snapshot) -> Iterator[tuple[list[str], LoopSnapshot]]:
    """Threads may share a name, and Prometheus drops a series that comes twice."""
    taken = set()
    for loop in snapshot.loops:
        if loop.state is not LoopState.ENDED and not snapshot.failure:  # frozen figures must not pass for live ones
            labels = [str(loop.pid), printable(loop.thread), printable(loop.runtime)]
            if tuple(labels) in taken:
                labels[1] += f" ({loop.id})"
            taken.add(tuple(labels))
            yield labels, loop

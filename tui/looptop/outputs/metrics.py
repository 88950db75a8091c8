"""Prometheus metrics, worked out afresh for each scrape, so the series of an ended process go away by themselves."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from looptop.formatting import printable
from looptop.model.report.totals import Totals
from looptop.model.report.verdict import state_now
from looptop.model.report.view import State
from looptop.model.snapshot import LoopSnapshot, LoopState, Snapshot
from looptop.outputs.topics import TOPICS
from looptop.outputs.topics.parts import MetricSpec

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
VERDICT = MetricSpec(
    "verdict", "gauge", "1 for the present state of all loops together, and 0 for the others.", ("state",)
)

_LABELS = ["pid", "thread", "runtime"]


def render_metrics(snapshot: Snapshot, totals: dict[str, Totals]) -> bytes:
    return generate_latest(_Scrape(snapshot, totals))


class _Scrape(Collector):
    def __init__(self, snapshot: Snapshot, totals: dict[str, Totals]) -> None:
        self._snapshot, self._totals = snapshot, totals

    def collect(self) -> list[Metric]:
        families = {spec.name: _family(spec) for topic in TOPICS for spec in topic.METRICS}
        for labels, loop in _labelled(self._snapshot):
            for series in (each for topic in TOPICS for each in topic.series(loop, self._totals[loop.id])):
                family, all_labels = families[series.name], [*labels, *map(printable, series.labels)]
                if isinstance(family, HistogramMetricFamily):
                    family.add_metric(all_labels, series.buckets, series.value)
                elif series.value is not None:
                    family.add_metric(all_labels, series.value)
        return [_verdict(self._snapshot), *families.values()]


def _verdict(snapshot: Snapshot) -> Metric:
    family = GaugeMetricFamily(f"looptop_{VERDICT.name}", VERDICT.text, labels=VERDICT.labels)
    current = state_now(snapshot)
    for state in State:
        family.add_metric([state], state is current)
    return family


def _family(spec: MetricSpec) -> CounterMetricFamily | GaugeMetricFamily | HistogramMetricFamily:
    name, labels = f"looptop_{spec.name}", [*_LABELS, *spec.labels]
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

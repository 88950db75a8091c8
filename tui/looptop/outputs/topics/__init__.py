"""What each topic adds to the JSON report, the closing summary and the metrics. A topic is a module, listed here."""

from collections.abc import Iterable
from typing import Protocol

from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot
from looptop.outputs.topics import findings, lag, profile, resources, routes, stalls, waits
from looptop.outputs.topics.parts import Json, MetricSpec, Series


class Topic(Protocol):
    METRICS: tuple[MetricSpec, ...]

    def loop_json(self, loop: LoopSnapshot, report: Report, /) -> Json: ...
    def summary(self, report: Report, /) -> Iterable[str]: ...
    def series(self, loop: LoopSnapshot, totals: Totals, /) -> Iterable[Series]: ...


TOPICS: tuple[Topic, ...] = (lag, resources, stalls, profile, routes, waits, findings)

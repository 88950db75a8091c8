from collections.abc import Iterable

from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot
from looptop.outputs.topics.parts import Json, MetricSpec, Series, frame_json

METRICS: tuple[MetricSpec, ...] = ()


def loop_json(loop: LoopSnapshot, report: Report) -> Json:
    calls = loop.resources.sync_calls
    return {"sync_io": [{"call": each.call, "site": frame_json(each.site), "count": each.count} for each in calls]}


def summary(report: Report) -> Iterable[str]:
    return ()


def series(loop: LoopSnapshot, totals: Totals) -> Iterable[Series]:
    return ()

from collections.abc import Iterable, Iterator

from looptop.model.code.frames import choose_site
from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot
from looptop.model.waits.view import Wait, WaitsView
from looptop.outputs.topics.parts import Json, MetricSpec, Series, frame_json

METRICS: tuple[MetricSpec, ...] = (MetricSpec("stuck_waits", "gauge", "Tasks and requests that are stuck now."),)


def loop_json(loop: LoopSnapshot, report: Report) -> Json:
    return {"waits": None if loop.waits is None else [_wait_json(wait) for wait in reported_waits(loop.waits)]}


def reported_waits(waits: WaitsView) -> list[Wait]:
    """The last census, and every group that was ever in trouble, as it was then."""
    every = {wait.key: wait for wait in (*waits.groups, *waits.past)}
    return sorted(every.values(), key=lambda wait: not wait.trouble)


def _wait_json(wait: Wait) -> Json:
    return {
        "site": frame_json(wait.site),
        "kind": wait.kind,
        "on": wait.on,
        "count": wait.count,
        "longest_ms": round(wait.longest, 2),
        "at_least": wait.at_least,
        "stuck": wait.stuck,
        "leak": wait.leaks,
        "routes": wait.routes,
        "holders": None if wait.holders is None else [frame_json(holder.site) for holder in wait.holders],
        "stack": [frame_json(frame) for frame in wait.stack],
        "made_at": frame_json(choose_site(wait.made)),
    }


def summary(report: Report) -> Iterable[str]:
    """The findings tell of every wait that is in trouble."""
    return ()


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    if loop.waits:
        yield Series("stuck_waits", sum(wait.count for wait in loop.waits.groups if wait.stuck))

from collections.abc import Iterable, Iterator

from looptop.formatting import count, printable
from looptop.model.code.frames import choose_site
from looptop.model.findings.finding import at_site
from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot
from looptop.model.waits.view import Wait, WaitsView, merge_waits
from looptop.outputs.topics.parts import Json, MetricSpec, Series, frame_json, section

METRICS: tuple[MetricSpec, ...] = (
    MetricSpec("stuck_waits", "gauge", "Tasks and requests at lines where a wait is stuck now."),
)

_SUMMARY_WAITS = 5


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


def all_waits(loops: Iterable[LoopSnapshot]) -> list[Wait]:
    merged = merge_waits(wait for loop in loops if loop.waits for wait in reported_waits(loop.waits))
    return sorted(merged, key=lambda wait: (not wait.trouble, -wait.count))


def summary(report: Report) -> Iterator[str]:
    """A lone waiter that is in no trouble is left out: every program has some."""
    waits = [wait for wait in all_waits(report.snapshot.loops) if wait.trouble or (wait.site and wait.count > 1)]
    return section("Waits", "waits", [_line(wait) for wait in waits[:_SUMMARY_WAITS]], report)


def _line(wait: Wait) -> str:
    what = f"{count(wait.count, wait.kind)} on {printable(wait.on)}{at_site(wait.site)}, longest {wait.age}"
    return f"{what}: {wait.trouble}" if wait.trouble else what


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    if loop.waits and not loop.is_at_rest:
        yield Series("stuck_waits", sum(wait.count for wait in loop.waits.groups if wait.stuck))

from collections.abc import Iterator

from looptop.formatting import count, duration, printable
from looptop.model.code.frames import Origin
from looptop.model.findings.finding import at_site, in_route
from looptop.model.report.totals import Totals
from looptop.model.report.view import Report, WaitEntry
from looptop.model.snapshot import LoopSnapshot
from looptop.outputs.topics.parts import MetricSpec, Series, section

METRICS: tuple[MetricSpec, ...] = (
    MetricSpec("stuck_waits", "gauge", "Tasks and requests at lines where a wait is stuck now."),
)

_SUMMARY_WAITS = 6
_LONG_WAIT_MS = 1000


def summary(report: Report) -> Iterator[str]:
    """Those in trouble come first, and then those that hold up a request."""
    waits = [wait for wait in report.waits or () if _is_notable(wait)]
    waits.sort(key=lambda wait: (not wait.trouble, not (wait.routes and wait.longest_ms >= _LONG_WAIT_MS)))
    more = [f"and {len(waits) - _SUMMARY_WAITS:,} more"] if len(waits) > _SUMMARY_WAITS else []
    return section("Waits", "waits", [*map(_line, waits[:_SUMMARY_WAITS]), *more], report)


def _is_notable(wait: WaitEntry) -> bool:
    """A lone waiter in a library is left out, unless a request waits with it: every server has one that never ends."""
    is_long = wait.longest_ms >= _LONG_WAIT_MS
    if wait.trouble or (is_long and wait.routes):
        return True
    return wait.site is not None and (wait.count > 1 or (is_long and wait.site.origin is Origin.APP))


def age(wait: WaitEntry) -> str:
    """Nothing, if the agent first saw it at the last census: it may have waited for any time before that."""
    if wait.longest_ms < 1:
        return ""
    return f"{'at least ' if wait.at_least else ''}{duration(wait.longest_ms)}"


def _line(wait: WaitEntry) -> str:
    route = wait.routes[0] if len(wait.routes) == 1 else None
    what = printable(f"{count(wait.count, wait.kind)} on {wait.on}") + at_site(wait.site) + in_route(route)
    what += f", longest {age(wait)}" if age(wait) else ""
    return f"{what}: {printable(wait.trouble)}" if wait.trouble else what


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    if loop.waits and not loop.is_at_rest:
        yield Series("stuck_waits", sum(wait.count for wait in loop.waits.groups if wait.stuck))

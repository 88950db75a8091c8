"""Brings a report that an earlier release saved up to date. No other code knows that there were earlier ones.

What such a report lacks is worked out from what it has, or else is unmeasured. Its sentences are never parsed.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from looptop.model.cause import Cause
from looptop.model.code.code import Code
from looptop.model.code.frames import Frame, Origin
from looptop.model.code.loops import kind_of
from looptop.model.report.build import summed_up
from looptop.model.report.merge import joint_memory
from looptop.model.report.view import LoopEntry, MemoryEntry, Report, RouteEntry, SiteEntry, StallEntry, WaitEntry
from looptop.model.unmeasured import Unmeasured
from looptop.wire import messages as wire

_Node = TypeVar("_Node")

_NOT_SAVED = "this report, which an older looptop saved, has none"
_START_UP_S = 10
_STEPS_TO_P99 = 7


def migrate(report: Report) -> Report:
    report = replace(report, loops=tuple(map(_with_memory, report.loops)))
    if report.verdict.text:
        return replace(report, memory=report.memory or joint_memory(report.loops))
    loops = tuple(_loop(loop, report) for loop in report.loops)
    unmeasured = report.unmeasured or tuple(dict.fromkeys(each for loop in loops for each in _unmeasured(loop)))
    return summed_up(replace(report, loops=loops, unmeasured=unmeasured))


def _with_memory(loop: LoopEntry) -> LoopEntry:
    """Earlier releases saved only the last reading."""
    size = loop.counts.rss_bytes
    return loop if loop.memory or size is None else replace(loop, memory=MemoryEntry(size, None, None, 0))


def _predates_detail(loop: LoopEntry) -> bool:
    """The first release had no profile, routes, waits or working folder, and did not tell start-up apart."""
    return loop.folder is None and (loop.profile, loop.routes, loop.waits) == (None, None, None)


def _unmeasured(loop: LoopEntry) -> list[Unmeasured]:
    """The features that the report's release did not measure.

    Only in the first release's reports does a lack of routes or of a profile show that. In later ones, it means that no
    request came, or that the loop was idle.
    """
    missing = wire.FEATURES if _predates_detail(loop) else ("waits",) if loop.waits is None else ()
    return [Unmeasured(feature, loop.pid, _NOT_SAVED) for feature in missing if loop.role != "worker"]


def _loop(loop: LoopEntry, report: Report) -> LoopEntry:
    code = Code(kind_of(loop.runtime).language or "", ())
    # When each loop ran was not saved. Together they ran for the whole run, or else one after another.
    span = 0, min(report.duration_s, sum(each.seconds for each in report.loops if each.role != "worker"))
    loop = _with_frames(loop, lambda frame: _with_origin(frame, code))
    stalls = [replace(stall, in_worker=loop.role == "worker") for stall in loop.stalls]
    if _predates_detail(loop):
        stalls = [replace(stall, startup=stall.startup or _is_start_up(stall, code)) for stall in stalls]
    sites = [_site(total, stalls, loop) for total in loop.sites] or [_site_of(stall) for stall in stalls]
    return replace(
        loop,
        span_s=span,
        stalls=tuple(stalls),
        sites=tuple(sites),
        routes_span_s=None if loop.routes is None else span,
        routes=loop.routes and tuple(_route(route, loop) for route in loop.routes),
        waits=loop.waits and tuple(_wait(wait, loop) for wait in loop.waits),
    )


def _with_frames(node: _Node, change: Callable[[Frame], Frame]) -> _Node:
    changed: Any = node
    if isinstance(node, Frame):
        changed = change(node)
    elif isinstance(node, Struct):
        changed = replace(node, **{name: _with_frames(value, change) for name, value in asdict(node).items()})
    elif isinstance(node, tuple):
        changed = tuple(_with_frames(each, change) for each in node)
    return changed  # type: ignore[no-any-return]


def _with_origin(frame: Frame, code: Code) -> Frame:
    """A report does not say where the runtime was, so Python's standard library passes for the app's own code."""
    known = code.frames([wire.Frame(frame.file, frame.line, frame.function)])
    return replace(frame, origin=known[0].origin if known else Origin.APP)


def _is_start_up(stall: StallEntry, code: Code) -> bool:
    return stall.start_s < _START_UP_S and code.is_import(stall.stack)


def _site(total: SiteEntry, stalls: list[StallEntry], loop: LoopEntry) -> SiteEntry:
    """Adds the site's worst stall. The report lists that, unless a hundred others were longer."""
    alike = [stall for stall in stalls if (stall.site, stall.cause) == (total.site, total.cause)]
    if not _predates_detail(loop):
        alike = [stall for stall in alike if stall.startup == total.startup]
    unlisted = StallEntry(
        duration=total.worst_ms,
        cause=total.cause,
        site=total.site,
        certainty="after" if total.site else "none",
        startup=total.startup,
        in_worker=loop.role == "worker",
    )
    worst = max(alike, key=lambda stall: stall.duration, default=unlisted)
    startup = all(stall.startup for stall in alike or [unlisted])
    routes = {stall.route for stall in alike}
    route = routes.pop() if len(routes) == 1 else None
    return replace(total, startup=startup, route=route, worst=replace(worst, startup=startup))


def _site_of(stall: StallEntry) -> SiteEntry:
    return SiteEntry(
        site=stall.site,
        cause=stall.cause,
        count=1,
        blocked_ms=0 if stall.cause is Cause.SUSPENDED else stall.duration,
        worst_ms=stall.duration,
        startup=stall.startup,
        worst=stall,
    )


def _route(route: RouteEntry, loop: LoopEntry) -> RouteEntry:
    """With latencies that have the saved percentiles, and that rise evenly from one to the next."""
    route = replace(route, per_second=round(route.requests / loop.seconds, 2) if loop.seconds else None)
    p50, p99, longest = route.latency_ms.p50, route.latency_ms.p99, route.latency_ms.max
    if p50 is None or p99 is None or longest is None or not route.requests:
        return route
    steps = [step / _STEPS_TO_P99 for step in range(_STEPS_TO_P99 + 1)]
    latencies, placed = Counter[float](), 0
    # Like most latencies, they stay near the median for longer than they are near the top.
    for share, ms in [*((0.5 + 0.49 * step, p50 + (p99 - p50) * step**4) for step in steps), (1, longest)]:
        up_to = max(round(route.requests * share), 1)
        latencies[round(ms, 2)] += up_to - placed
        placed = up_to
    return replace(route, latencies=dict(+latencies), latencies_estimated=True)


def _wait(wait: WaitEntry, loop: LoopEntry) -> WaitEntry:
    is_deadlock = wait.stuck and any((each.rule, each.site) == ("deadlock", wait.site) for each in loop.findings)
    return replace(
        wait, trouble="deadlock" if is_deadlock else "stuck" if wait.stuck else "leak" if wait.leak else None
    )

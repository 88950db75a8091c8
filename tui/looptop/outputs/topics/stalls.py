from collections.abc import Iterator

from looptop.formatting import count, duration, printable
from looptop.model.cause import Cause
from looptop.model.findings.finding import in_route
from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot, LoopState
from looptop.model.stalls.view import SiteTotal, Stall
from looptop.outputs.topics.parts import Json, MetricSpec, Series, frame_json

MAX_SITES = 10
REST = "other lines, each of them cheap"

_MAX_DELAYED = 3

METRICS: tuple[MetricSpec, ...] = (
    MetricSpec("current_stall_seconds", "gauge", "How long the stall that is going on has lasted, or 0."),
    MetricSpec("blocked_seconds", "counter", "Time in stalls that have ended."),
    MetricSpec("stalls", "counter", "Stalls that have ended.", "cause"),
)


def loop_json(loop: LoopSnapshot, report: Report) -> Json:
    return {
        "stall_count": loop.stalls.count,
        "blocked_ms": round(loop.stalls.blocked, 2),
        "stalls": [
            stall_json(stall, report.snapshot.start)
            for stall in sorted(loop.stalls.kept, key=lambda stall: stall.startup)
        ],
        "sites": [_total_json(total) for total in loop.stalls.sites],
    }


def stall_json(stall: Stall, start: float) -> Json:
    return {
        "start_s": round((stall.start - start) / 1000, 3),
        "duration_ms": round(stall.duration, 2),
        "ended": stall.ended,
        "cause": stall.cause,
        "certainty": stall.certainty,
        "site": frame_json(stall.site),
        "stack": [frame_json(frame) for frame in stall.stack],
        "split": [{"site": frame_json(frame), "duration_ms": round(ms, 2)} for frame, ms in stall.split],
        "task": stall.task,
        "call": stall.call,
        "phase": stall.phase,
        "gil_holder": stall.holder,
        "startup": stall.startup,
        "route": stall.route,
        "delayed": None
        if stall.delayed is None
        else [{"route": each.route, "requests": each.requests} for each in stall.delayed],
        "evidence": stall.evidence,
        "advice": stall.advice,
    }


def _total_json(total: SiteTotal) -> Json:
    return {
        "site": frame_json(total.worst.site),
        "cause": total.worst.cause,
        "count": total.count,
        "blocked_ms": round(total.blocked, 2),
        "worst_ms": round(total.worst.duration, 2),
        "startup": total.worst.startup,
        "rest": total.is_rest,
        "callers": [
            {"site": frame_json(each.frame), "count": each.count, "blocked_ms": round(each.blocked, 2)}
            for each in total.callers
        ],
    }


def summary(report: Report) -> Iterator[str]:
    sites = report.snapshot.sites
    if sites:
        yield from ("", "  Stalls by blocked time")
    for rank, total in enumerate(sites[:MAX_SITES], 1):
        worst = total.worst
        cost = f"{duration(total.blocked)} in {count(total.count, 'stall')}, worst {duration(worst.duration)}"
        yield f"    {rank}. {cost}: {REST if total.is_rest else cause_words(worst)}"
        if not total.is_rest:
            yield from (f"       {line}" for line in _about_site(total) if line)


def cause_words(stall: Stall) -> str:
    return stall.cause + (", at start-up" if stall.startup else ", in a worker" if stall.in_worker else "")


def delayed_words(stall: Stall) -> str:
    """Such as "14 requests waited: GET /ping (12), GET /cart (2)", or nothing."""
    delayed = stall.delayed or ()
    listed = [f"{printable(each.route)} ({each.requests:,})" for each in delayed[:_MAX_DELAYED]]
    routes = ", ".join([*listed, "…"] if len(delayed) > _MAX_DELAYED else listed)
    return routes and f"{count(sum(each.requests for each in delayed), 'request')} waited: {routes}"


def _about_site(total: SiteTotal) -> Iterator[str]:
    worst = total.worst
    if worst.site:
        yield worst.site.full + ("" if worst.certainty == "live" else " (a guess)") + in_route(total.route)
    elif worst.cause in (Cause.CPU, Cause.BLOCKING_CALL):
        yield "No stack sample could name the line, as happens in native code."
    if worst.excerpt and worst.excerpt.text and not worst.excerpt.problem:
        yield f"  {printable(worst.excerpt.text.strip())}"
    for caller in total.callers if len(total.callers) > 1 else ():
        yield f"from {caller.frame.short}: {duration(caller.blocked)} in {count(caller.count, 'stall')}"
    yield delayed_words(worst) and f"In the worst, {delayed_words(worst)}."
    yield worst.advice


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    current = loop.stalls.current if loop.state is LoopState.RUNNING else None
    yield Series("current_stall_seconds", current.duration / 1000 if current else 0)
    yield Series("blocked_seconds", totals.stalls.blocked / 1000)
    for cause in Cause:  # from 0, or increase() would miss the first stall
        yield Series("stalls", totals.stalls.by_cause.get(cause, 0), cause.value)

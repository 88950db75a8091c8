from collections.abc import Iterator

from looptop.formatting import count, duration, printable
from looptop.model.cause import Cause
from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot, LoopState
from looptop.model.stalls.view import SiteTotal, Stall
from looptop.outputs.topics.parts import Json, MetricSpec, Series, frame_json

MAX_SITES = 10

METRICS: tuple[MetricSpec, ...] = (
    MetricSpec("current_stall_seconds", "gauge", "How long the stall that is going on has lasted, or 0."),
    MetricSpec("blocked_seconds", "counter", "Time in stalls that have ended."),
    MetricSpec("stalls", "counter", "Stalls that have ended.", "cause"),
)


def loop_json(loop: LoopSnapshot, report: Report) -> Json:
    return {
        "stall_count": loop.stalls.count,
        "blocked_ms": round(loop.stalls.blocked, 2),
        "stalls": [stall_json(stall, report.snapshot.start) for stall in loop.stalls.kept],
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
    }


def summary(report: Report) -> Iterator[str]:
    sites = report.snapshot.sites
    if sites:
        yield from ("", "  Stalls by blocked time")
    for rank, total in enumerate(sites[:MAX_SITES], 1):
        worst = total.worst
        cost = f"{duration(total.blocked)} in {count(total.count, 'stall')}, worst {duration(worst.duration)}"
        yield f"    {rank}. {cost}: {worst.cause}"
        if worst.site:
            yield f"       {worst.site.full}" + ("" if worst.certainty == "live" else " (a guess)")
        elif worst.cause in (Cause.CPU, Cause.BLOCKING_CALL):
            yield "       No stack sample could name the line, as happens in native code."
        if worst.excerpt and worst.excerpt.text and not worst.excerpt.problem:
            yield f"         {printable(worst.excerpt.text.strip())}"
        yield f"       {worst.advice}"


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    current = loop.stalls.current if loop.state is LoopState.RUNNING else None
    yield Series("current_stall_seconds", current.duration / 1000 if current else 0)
    yield Series("blocked_seconds", totals.stalls.blocked / 1000)
    for cause in Cause:  # from 0, or increase() would miss the first stall
        yield Series("stalls", totals.stalls.by_cause.get(cause, 0), cause.value)

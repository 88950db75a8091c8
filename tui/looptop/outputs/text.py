"""Stalls and summaries as plain text, for logs and bug reports."""

from collections.abc import Iterator
from datetime import UTC, datetime

from looptop.model.account import Report
from looptop.model.snapshot import Cause, LoopSnapshot, Snapshot, Stall
from looptop.model.stall_log import rank_sites
from looptop.words import count, duration, millis, percent, printable

_MAX_LOOPS = 20
_MAX_SITES = 10


def loop_name(loop: LoopSnapshot) -> str:
    thread = "" if loop.on_main_thread else f" · {loop.thread}"
    return printable(f"pid {loop.pid} · {loop.runtime}{thread}")


def owner(stall: Stall) -> str:
    """The task or thread that the stack belongs to, or nothing."""
    if stall.holder:
        return printable(f"thread {stall.holder}")
    return printable(f"task {stall.task}") if stall.task else ""


def within(stall: Stall) -> str:
    """The native call and the phase of the loop, as far as they are known."""
    return ", in ".join(filter(None, [printable(stall.call or ""), stall.phase and f"the {stall.phase} phase"]))


def stall_line(stall: Stall, loop: LoopSnapshot) -> str:
    length = duration(stall.duration) + ("" if stall.ended else " so far")
    about = ", ".join(filter(None, [f"pid {loop.pid}", owner(stall)]))
    return "  ".join(filter(None, [f"stall {length}", stall.cause, stall.where, f"({stall.evidence}; {about})"]))


def stall_report(stall: Stall) -> str:
    """All that is known of one stall."""
    lines = [f"The event loop stalled for {duration(stall.duration)}: {stall.cause}", f"Evidence: {stall.evidence}"]
    if stall.site:
        guess = "" if stall.certainty == "live" else " (a guess, taken as the stall ended)"
        lines.insert(1, f"Site: {stall.site.full}{guess}" + (f", {owner(stall)}" if owner(stall) else ""))
    if within(stall):
        lines.append(f"In: {within(stall)}")
    lines.append(f"Advice: {stall.advice}")
    if len(stall.split) > 1:
        lines += ["", "Time by line:", *(f"  {duration(ms):>8}  {place.full}" for place, ms in stall.split)]
    if excerpt := stall.excerpt:
        lines += ["", *filter(None, [printable(excerpt.problem or "")])]
        for number, text in enumerate(excerpt.lines, excerpt.first_line):
            lines.append(f"{'>' if number == excerpt.line else ' '} {number:>5}  {printable(text.expandtabs(4))}")
    if stall.stack:
        lines += ["", "Stack, innermost first:", *(f"  {place.full}" for place in stall.stack)]
    return "\n".join(lines) + "\n"


def summary(snapshot: Snapshot) -> str:
    loops = sorted(snapshot.loops, key=lambda loop: -loop.blocked)
    total = len(loops) + snapshot.loops_omitted
    lines = [f"watched {count(total, 'loop')} for {duration(snapshot.now - snapshot.start)}"]
    for loop in loops[:_MAX_LOOPS]:
        lines += _loop_summary(loop)
    if total > _MAX_LOOPS:
        lines.append(f"  and {count(total - _MAX_LOOPS, 'more loop')}")
    lines += _ranking(snapshot)
    findings = [(loop, finding) for loop in loops[:_MAX_LOOPS] for finding in loop.findings]
    # The ranking has just said what blocking-site says.
    if others := [(loop, finding) for loop, finding in findings if finding.rule != "blocking-site"]:
        lines += ["", "  Findings"]
        lines += [f"    {f.rule}{f' (pid {loop.pid})' if total > 1 else ''}: {f.text}" for loop, f in others]
    return "\n".join(lines)


def start_time(report: Report) -> str:
    return f"{datetime.fromtimestamp(report.started_at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def render_text(report: Report) -> str:
    """The closing summary, and then the worst stall of each site in full."""
    snapshot = report.snapshot
    parts = [f"From {start_time(report)}, looptop {summary(snapshot)}\n"]
    parts += [f"Note: {printable(notice)}\n" for notice in snapshot.notices]
    sites = rank_sites(total for loop in snapshot.loops for total in loop.sites)
    parts += [f"{rank}. {stall_report(total.worst)}" for rank, total in enumerate(sites[:_MAX_SITES], 1)]
    return "\n".join(parts)


def _loop_summary(loop: LoopSnapshot) -> Iterator[str]:
    figures = loop.overall
    yield f"  {loop_name(loop)}: {count(loop.stall_count, 'stall')}, blocked for {duration(loop.blocked)}"
    if lag := figures.lag:
        yield f"    lag p50 {millis(lag.p50)}, p90 {millis(lag.p90)}, p99 {millis(lag.p99)}, max {millis(lag.max)}"
    dropped = f", {count(loop.events_dropped, 'event')} dropped" if loop.events_dropped else ""
    if figures.expected:
        yield f"    ELU {percent(figures.elu)}, {figures.seen:,} of {figures.expected:,} heartbeats{dropped}"
    else:
        yield f"    no heartbeat fell within the watch{dropped}"


def _ranking(snapshot: Snapshot) -> Iterator[str]:
    sites = rank_sites(total for loop in snapshot.loops for total in loop.sites)
    if sites:
        yield from ("", "  Stalls by blocked time")
    for rank, total in enumerate(sites[:_MAX_SITES], 1):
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

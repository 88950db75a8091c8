"""Stalls and summaries as plain text, for logs and bug reports."""

from datetime import UTC, datetime

from looptop.formatting import count, duration, printable
from looptop.model.report import Report
from looptop.model.stalls.view import Stall
from looptop.outputs.topics import TOPICS
from looptop.outputs.topics.stalls import MAX_SITES, cause_words, delayed_words


def owner(stall: Stall) -> str:
    """The task or thread that the stack belongs to, or nothing."""
    if stall.holder:
        return printable(f"thread {stall.holder}")
    return printable(f"task {stall.task}") if stall.task else ""


def within(stall: Stall) -> str:
    """The native call and the phase of the loop, as far as they are known."""
    return ", in ".join(filter(None, [printable(stall.call or ""), stall.phase and f"the {stall.phase} phase"]))


def stall_line(stall: Stall, pid: int) -> str:
    length = duration(stall.duration) + ("" if stall.ended else " so far")
    about = ", ".join(filter(None, [f"pid {pid}", owner(stall)]))
    return "  ".join(
        filter(
            None,
            [
                f"stall {length}",
                cause_words(stall),
                stall.where,
                printable(stall.route or ""),
                f"({stall.evidence}; {about})",
                delayed_words(stall),
            ],
        )
    )


def stall_report(stall: Stall) -> str:
    """All that is known of one stall."""
    lines = [
        f"The event loop stalled for {duration(stall.duration)}: {cause_words(stall)}",
        f"Evidence: {stall.evidence}",
    ]
    if stall.site:
        guess = "" if stall.certainty == "live" else " (a guess, taken as the stall ended)"
        lines.insert(1, f"Site: {stall.site.full}{guess}" + (f", {owner(stall)}" if owner(stall) else ""))
    if stall.route:
        lines.append(f"Route: {printable(stall.route)}")
    if stall.delayed:
        lines.append(f"Delayed: {delayed_words(stall)}")
    if within(stall):
        lines.append(f"In: {within(stall)}")
    lines.append(f"Advice: {stall.advice}")
    if len(stall.split) > 1:
        lines += ["", "Time by line:", *(f"  {duration(ms):>8}  {frame.full}" for frame, ms in stall.split)]
    if excerpt := stall.excerpt:
        lines += ["", *filter(None, [printable(excerpt.problem or "")])]
        for number, text in enumerate(excerpt.lines, excerpt.first_line):
            lines.append(f"{'>' if number == excerpt.line else ' '} {number:>5}  {printable(text.expandtabs(4))}")
    if stall.stack:
        lines += ["", "Stack, innermost first:", *(f"  {frame.full}" for frame in stall.stack)]
    return "\n".join(lines) + "\n"


def summary(report: Report) -> str:
    snapshot = report.snapshot
    heading = f"watched {count(snapshot.loop_count, 'loop')} for {duration(snapshot.now - snapshot.start)}"
    failures = (f"  {sentence}" for sentence in snapshot.why_unmeasured("agent"))
    return "\n".join([heading, *failures, *(line for topic in TOPICS for line in topic.summary(report))])


def start_time(report: Report) -> str:
    return f"{datetime.fromtimestamp(report.started_at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def render_text(report: Report) -> str:
    """The closing summary, and then the worst stall of each site in full."""
    snapshot = report.snapshot
    parts = [f"From {start_time(report)}, looptop {summary(report)}\n"]
    parts += [f"Note: {printable(notice)}\n" for notice in snapshot.notices]
    parts += [
        f"{rank}. {stall_report(total.worst)}"
        for rank, total in enumerate(snapshot.sites[:MAX_SITES], 1)
        if not total.is_rest
    ]
    return "\n".join(parts)

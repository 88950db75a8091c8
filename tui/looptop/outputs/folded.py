"""Stall stacks for flamegraph.pl and speedscope: outermost first, under their cause, with milliseconds blocked."""

from collections import Counter

from looptop.formatting import printable
from looptop.model.code.frames import Frame
from looptop.model.report.view import Report


def render_folded(report: Report) -> str:
    times: Counter[str] = Counter()
    for loop in report.loops:
        for each in report.stall_stacks(loop):
            root = f"{each.cause} (a guess)" if each.guess else each.cause
            times[";".join([root, *map(_frame, reversed(each.stack))])] += round(each.blocked)
    return "".join(f"{stack} {ms}\n" for stack, ms in sorted(times.items()) if ms)


def _frame(frame: Frame) -> str:
    # The format has no escapes, and a semicolon ends a frame.
    return printable(f"{frame.function} ({frame.file}:{frame.line})").replace(";", ",")

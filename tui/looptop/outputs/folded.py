"""Stall stacks for flamegraph.pl and speedscope: outermost first, under their cause, with milliseconds blocked."""

from collections import Counter

from looptop.model.account import Report
from looptop.model.snapshot import Place
from looptop.words import printable


def render_folded(report: Report) -> str:
    times: Counter[str] = Counter()
    for whole_run in report.whole_runs.values():
        for each in whole_run.stacks:
            root = f"{each.cause} (a guess)" if each.guess else each.cause
            times[";".join([root, *map(_frame, reversed(each.stack))])] += round(each.blocked)
    return "".join(f"{stack} {ms}\n" for stack, ms in sorted(times.items()) if ms)


def _frame(place: Place) -> str:
    # The format has no escapes, and a semicolon ends a frame.
    return printable(f"{place.function} ({place.file}:{place.line})").replace(";", ",")

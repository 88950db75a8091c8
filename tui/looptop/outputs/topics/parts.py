"""What the topics' outputs are made of."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from looptop.formatting import printable
from looptop.model.code.frames import Frame
from looptop.model.report import Report
from looptop.model.snapshot import LoopSnapshot
from looptop.model.unmeasured import OFF

MAX_LOOPS_IN_SUMMARY = 20

Json = dict[str, Any]


class MetricSpec(NamedTuple):
    name: str  # without looptop_ and _total
    kind: Literal["counter", "gauge", "histogram"]
    text: str
    label: str | None = None  # besides those of the loop


class Series(NamedTuple):
    name: str
    value: float | None  # None leaves it out. Of a histogram, the sum.
    label: str | None = None
    buckets: tuple[tuple[str, int], ...] = ()


def frame_json(frame: Frame | None) -> Json | None:
    return {"file": frame.file, "line": frame.line, "function": frame.function} if frame else None


def loop_name(loop: LoopSnapshot) -> str:
    thread = "" if loop.on_main_thread else f" · {loop.thread}"
    return printable(f"{loop.name + ' · ' if loop.name else ''}pid {loop.pid} · {loop.runtime}{thread}")


def section(title: str, feature: str, lines: Sequence[str], report: Report) -> Iterator[str]:
    """A feature's part of the summary, with why any of it is missing. Whoever turned it off needs no reminder."""
    snapshot = report.snapshot
    is_off = any(loop.unmeasured.get(feature) == OFF for loop in snapshot.loops)
    if lines := [*lines, *(() if is_off else snapshot.why_unmeasured(feature))]:
        yield from ("", f"  {title}", *(f"    {line}" for line in lines))


def most_blocked(report: Report) -> list[LoopSnapshot]:
    return sorted(report.snapshot.loops, key=lambda loop: -loop.stalls.blocked)

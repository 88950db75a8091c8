"""Puts a report together."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from looptop.formatting import utc_time
from looptop.model.cause import Cause
from looptop.model.code.frames import Origin
from looptop.model.report.entries import loop_entry, run_entry
from looptop.model.report.merge import Sum, add_up, bounded, joint_memory, last_to_run, sum_of
from looptop.model.report.verdict import judge
from looptop.model.report.view import FullReport, LoopEntry, Report, StallEntry, WaitEntry, WholeRun
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.model.unmeasured import Unmeasured

_Report = TypeVar("_Report", bound=Report)

_HEAP_FIRST = "The process ran out of heap, which slows everything. Find what fills the heap first."


def build_report(snapshot: Snapshot, whole_runs: dict[str, WholeRun], omitted: Sum, epoch: float) -> FullReport:
    """`epoch` is the Unix time, in milliseconds, at which the model's clock read 0."""
    loops = (loop_entry(loop, whole_runs[loop.id], snapshot.start) for loop in snapshot.loops)
    out_of_heap = {each.pid for each in snapshot.exits if each.cause == "heap-limit"}
    report = FullReport(
        started_at=utc_time((epoch + snapshot.start) / 1000),
        duration_s=round((snapshot.now - snapshot.start) / 1000, 3),
        threshold_ms=snapshot.threshold,
        stuck_ms=snapshot.stuck,
        unmeasured=tuple(dict.fromkeys([*snapshot.unmeasured(), *omitted.unmeasured])),
        loops=tuple(_after_running_out_of_heap(loop) if loop.pid in out_of_heap else loop for loop in loops),
        loops_omitted=snapshot.loops_omitted,
        runs=tuple(run_entry(run, snapshot) for run in snapshot.runs if run.ended),
        exits=snapshot.exits,
        notices=snapshot.notices,
        snapshot=snapshot,
        whole_runs=whole_runs,
    )
    return summed_up(report, [omitted], snapshot.failure)


def _after_running_out_of_heap(loop: LoopEntry) -> LoopEntry:
    """A heap that is nearly full makes every callback slow, which looks like too many callbacks."""

    def advised(stall: StallEntry) -> StallEntry:
        is_misled = stall.cause is Cause.SATURATION and stall.site is None
        return replace(stall, advice=_HEAP_FIRST) if is_misled else stall

    sites = tuple(replace(total, worst=advised(total.worst)) for total in loop.sites)
    return replace(loop, stalls=tuple(map(advised, loop.stalls)), sites=sites)


def summed_up(report: _Report, omitted: Sequence[Sum] = (), failure: str | None = None) -> _Report:
    """With the figures of all its loops together, and its verdict."""
    loops = sorted(report.loops, key=lambda loop: -loop.blocked_ms)  # a finding gets the text of the worst loop
    longest: dict[int, LoopEntry] = {}
    for loop in sorted(loops, key=lambda loop: (loop.role != "worker", loop.seconds)):
        longest[loop.pid] = loop
    current = set(map(id, last_to_run(loops)))
    total = add_up([*(sum_of(loop, loop is longest[loop.pid], id(loop) in current) for loop in loops), *omitted])
    report = replace(
        report,
        overall=total.overall(),
        findings=tuple(finding for _, finding in total.findings),
        routes=total.routes or (),
        sites=total.sites,
        profile=total.profile,
        memory=joint_memory(report.loops),
        waits=total.waits,
        keeps_alive=tuple(sorted((wait for wait in total.waits or () if wait.keeps_alive), key=_own_lines_first)),
    )
    return replace(report, verdict=judge(report, failure))


def _own_lines_first(wait: WaitEntry) -> tuple[bool, bool, int]:
    return not (wait.site and wait.site.origin is Origin.APP), not wait.routes, -wait.count


def with_loop(omitted: Sum, loop: LoopSnapshot, whole_run: WholeRun, start: float) -> Sum:
    """Adds a loop that the model is about to forget, so that a server that replaces its workers loses no figure."""
    unmeasured = tuple(Unmeasured(feature, loop.pid, reason) for feature, reason in loop.unmeasured.items())
    part = replace(
        sum_of(loop_entry(loop, whole_run, start), loop.on_main_thread, is_current=False), unmeasured=unmeasured
    )
    return bounded(add_up([omitted, part]))

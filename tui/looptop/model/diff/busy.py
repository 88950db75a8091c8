"""The CPU time and the busy time of two runs: in all, and by function."""

import math
from collections import defaultdict
from collections.abc import Callable

from looptop.model.code.frames import Frame
from looptop.model.diff.estimate import BUSY_ERROR, COMPUTING_ERROR, Estimate
from looptop.model.diff.identity import Key, Names
from looptop.model.diff.pair import Pair
from looptop.model.diff.view import Change, LineChange
from looptop.model.report.view import Report

_IDLE_ERROR = 0.005  # of a core, for each loop: its heartbeat, its agent and the runtime's own threads
_START_ERROR_S = 0.05  # how much of a program's start falls within the watch varies
_SATURATED_ELU = 0.8
_HOT_LOAD = 0.05  # of a core, for a function to be listed
_TRACE_SHARE = 0.1  # with less than this of what it had, a function has gone


def compare_cpu(pair: Pair) -> Change:
    before, after = (_estimate(run, run.overall.cpu_s, COMPUTING_ERROR) for run in pair.runs)
    if not (before and after):
        return Change.SAME
    if not _goes_by_request(pair):
        growth = pair.seconds[1] / pair.seconds[0]
        before = before._replace(excess=_cpu_missed(pair.after) / growth)
        after = after._replace(excess=_cpu_missed(pair.before) * growth)
    return _compare_totals(pair, before, after, "cpu")


def _cpu_missed(run: Report) -> float:
    """A loop with time to spare makes up for a wait for a CPU. One that is always busy simply uses less."""
    return (run.overall.cpu_wait_s or 0) if _is_full(run) else 0


def compare_busy(pair: Pair) -> Change:
    """Stalls are judged by site, so a change must hold without them. It must hold with them too, or a stall that was
    cut into slices would be worse."""

    def compare(busy_s: Callable[[Report], float | None], figure: str = "") -> Change:
        before, after = (_estimate(run, busy_s(run), BUSY_ERROR, run.overall.cpu_wait_s or 0) for run in pair.runs)
        return _compare_totals(pair, before, after, figure) if before and after else Change.SAME

    whole = compare(lambda run: run.overall.busy_s, "busy")
    return whole if whole is compare(_between_stalls) else Change.SAME


def _between_stalls(run: Report) -> float | None:
    stalled_s = sum(total.blocked_ms for total in run.sites if not total.worst.in_worker) / 1000
    return run.overall.busy_s and max(run.overall.busy_s - stalled_s, 0)


def _estimate(run: Report, seconds: float | None, error: float, excess: float = 0) -> Estimate | None:
    fixed = math.hypot(_START_ERROR_S, _IDLE_ERROR * run.overall.loop_s)
    return None if seconds is None else Estimate(seconds, error, fixed, excess=excess)


def _compare_totals(pair: Pair, before: Estimate, after: Estimate, figure: str) -> Change:
    if not (pair.requests and _goes_by_request(pair)):
        return pair.compare_amounts(before, after, figure)
    # Clients that wait for each answer ask a slower server less often, so its cost each second may hardly move.
    each_second = pair.compare(before.per(pair.seconds[0]), after.per(pair.seconds[1]))
    name = figure and f"{figure} per request"
    each_request = pair.compare(before.per(pair.requests[0]), after.per(pair.requests[1]), name)
    return each_request if each_second in (each_request, Change.SAME) else Change.SAME


def _goes_by_request(pair: Pair) -> bool:
    return pair.requests is not None and all(map(_works_for_requests, pair.runs))


def _works_for_requests(run: Report) -> bool:
    """Its routes have most of its busy time, or it had no time to spare."""
    in_routes = sum(route.busy_ms or 0 for route in run.routes)
    return _is_full(run) or bool(run.profile and in_routes > run.profile.busy_ms / 2)


def _is_full(run: Report) -> bool:
    return (run.overall.busy_s or 0) >= _SATURATED_ELU * run.overall.loop_s


class _Times:
    """One run's busy seconds by function. A profile may cover only part of a run, so its shares are applied to all."""

    def __init__(self, run: Report, names: Names) -> None:
        busy = run.overall.busy_s if run.overall.busy_s is not None else run.overall.watched_s
        self.seconds: defaultdict[Key, float] = defaultdict(float)
        self.hottest: dict[Key, Frame] = {}
        self.unknown = busy * run.profile.unattributed if run.profile else busy
        self.a_sample = busy / max(run.profile.samples, 1) if run.profile else 0
        for line in run.profile.lines if run.profile else ():
            self.seconds[key := names.key(line.site)] += busy * line.share
            self.hottest.setdefault(key, line.site)


def compare_lines(pair: Pair, has_changed: bool) -> list[LineChange]:
    """These say where the time went, and decide nothing. Once the total `has_changed`, the machine is not the cause."""
    times = before, after = _Times(pair.before, pair.names[0]), _Times(pair.after, pair.names[1])

    def compare(*seconds: float) -> Change:
        error = COMPUTING_ERROR if has_changed else BUSY_ERROR
        old, new = (Estimate(each, error, event=run.a_sample) for each, run in zip(seconds, times, strict=True))
        return pair.compare_amounts(old, new)

    changes = []
    for key, site in (before.hottest | after.hottest).items():
        old, new = before.seconds[key], after.seconds[key]
        loads = old / pair.seconds[0], new / pair.seconds[1]
        if max(loads) < _HOT_LOAD:
            continue
        # All the time that has no line may have been this one's.
        if compare(old + before.unknown, new) is Change.WORSE:
            change = Change.NEW if loads[0] < loads[1] * _TRACE_SHARE else Change.WORSE
        elif compare(old, new + after.unknown) is Change.BETTER:
            change = Change.GONE if loads[1] < loads[0] * _TRACE_SHARE else Change.BETTER
        elif old and new:
            change = Change.SAME
        else:
            continue
        known = round(loads[0], 4) if before.hottest else None, round(loads[1], 4) if after.hottest else None
        changes.append(LineChange(site, change, *known))
    return sorted(changes, key=lambda each: -max(each.before or 0, each.after or 0))

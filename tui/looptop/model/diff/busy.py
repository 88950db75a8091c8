"""The busy time of two runs: in all, and by function."""

from collections import defaultdict

from looptop.model.diff.identity import Key, Names
from looptop.model.diff.pair import Pair, agreed
from looptop.model.diff.run import Run, Site
from looptop.model.diff.view import Change, LineChange

_SHORTEST_S = 1  # a shorter run is mostly its own start
_LEAST_LOAD = 0.2  # of a core: less is no trouble, and says more of the machine than of the code
_HOT_LOAD = 0.05
_FEWEST_SAMPLES = 30
_TRACE_SHARE = 0.1  # with less than this of what it had, a function has gone


def compare_busy(pair: Pair) -> Change:
    """Stalls are judged by site. So this must hold with them and without, or a stall cut into slices would be worse."""
    before, after = pair.before.busy_ms, pair.after.busy_ms
    if before is None or after is None or min(pair.seconds) < _SHORTEST_S:
        return Change.SAME
    stalled = [sum(total.blocked_ms for loop in run.judged for total in loop.totals) for run in pair.runs]
    between = max(before - stalled[0], 0), max(after - stalled[1], 0)
    if max(ms / 1000 / seconds for ms, seconds in zip(between, pair.seconds, strict=True)) < _LEAST_LOAD:
        return Change.SAME
    return agreed(pair.busy_change(before, after), pair.busy_change(*between))


class _Times:
    """One run's busy time by function. A profile may cover only part of a run, so its shares are applied to ELU."""

    def __init__(self, run: Run, names: Names) -> None:
        self.ms: defaultdict[Key, float] = defaultdict(float)
        self.hottest: dict[Key, Site] = {}
        self.unknown_ms = 0.0
        for loop in sorted(run.judged, key=lambda loop: -loop.busy_ms):
            if loop.elu is None:
                self.unknown_ms += loop.seconds * 1000
            elif loop.profile is None or loop.profile.samples < _FEWEST_SAMPLES:
                self.unknown_ms += loop.busy_ms
            else:
                self.unknown_ms += loop.busy_ms * loop.profile.unattributed
                for line in loop.profile.lines:
                    self.ms[key := names.key(line.site)] += loop.busy_ms * line.share
                    self.hottest.setdefault(key, line.site)


def compare_lines(pair: Pair) -> list[LineChange]:
    before, after = (_Times(run, names) for run, names in zip(pair.runs, pair.names, strict=True))
    changes = []
    for key, site in (before.hottest | after.hottest).items():
        old, new = before.ms[key], after.ms[key]
        loads = old / 1000 / pair.seconds[0], new / 1000 / pair.seconds[1]
        if max(loads) < _HOT_LOAD:
            continue
        # All the time that has no line may have been this one's.
        if pair.busy_change(old + before.unknown_ms, new) is Change.WORSE:
            change = Change.NEW if loads[0] < loads[1] * _TRACE_SHARE else Change.WORSE
        elif pair.busy_change(old, new + after.unknown_ms) is Change.BETTER:
            change = Change.GONE if loads[1] < loads[0] * _TRACE_SHARE else Change.BETTER
        elif old and new:
            change = Change.SAME
        else:
            continue
        known = round(loads[0], 4) if before.hottest else None, round(loads[1], 4) if after.hottest else None
        changes.append(LineChange(site, change, *known))
    return sorted(changes, key=lambda each: -max(each.before or 0, each.after or 0))

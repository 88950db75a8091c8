"""The stalls of two runs, site by site."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import pvariance

from looptop.model.diff.identity import Key, Names
from looptop.model.diff.pair import NOISE_FACTOR, Pair, agreed, direction
from looptop.model.diff.run import Run, SiteTotal, Stall
from looptop.model.diff.view import Change, SiteChange, StallFigures

_WAITING_FACTOR = 1.4  # a wait lasts as long on a slow machine
_LONE_STALL_FACTOR = 1.25  # on top of that, where one or two stalls are all there is to go by
_OWN_FACTOR = 1.4
_FEW = 3
_LEAST_DIFFERENCE_MS = 30
_STANDARD_ERRORS = 3
_CHANCE_SIGMAS = 2.1  # about one in fifty
# A busy machine lifts a short callback over the threshold now and then. These many thresholds are more than that.
_CLEAR_TOTAL = {"blocking-call": 1.7}
_CLEAR_TOTAL_OTHERWISE = 3
_CLEAR_MEAN = 1.4
_CLEAR_OWN_MEAN = 0.8
_MANY = 8
_START_S = 5  # a run this short is a script, whose stalls do not grow with its length
_LEAST_EXPECTED = 0.3  # stalls that the other run should have had, for their absence to mean anything
_NO_LINE = ""


@dataclass
class _Group:
    """The stalls of one function, or those of one cause that have no line."""

    totals: list[SiteTotal] = field(default_factory=list)
    listed: list[Stall] = field(default_factory=list)  # those that the report has in full

    @property
    def count(self) -> int:
        return sum(total.count for total in self.totals)

    @property
    def blocked(self) -> float:
        return sum(total.blocked_ms for total in self.totals)

    @property
    def mean(self) -> float:
        return self.blocked / self.count

    @property
    def own_mean(self) -> float:
        """Of stalls that compute, their CPU time. A machine with no free core stretches the rest."""
        computed = [stall for stall in self.listed if stall.cpu_ms is not None]
        if self.costliest.cause != "cpu" or not (lasted := sum(stall.duration_ms for stall in computed)):
            return self.mean
        return self.mean * sum(stall.cpu_ms or 0 for stall in computed) / lasted

    @property
    def variance(self) -> float:
        return pvariance([stall.duration_ms for stall in self.listed] or [0.0])

    @property
    def costliest(self) -> SiteTotal:
        return max(self.totals, key=lambda total: total.blocked_ms)

    def figures(self, seconds: float) -> StallFigures:
        return StallFigures(self.count, round(self.mean, 2), round(self.blocked / seconds, 2))

    def is_clear(self, threshold: float) -> bool:
        """Whether a noisy machine alone would not have made it."""
        if (self.costliest.site is None and self.count < _FEW) or self.own_mean < _CLEAR_OWN_MEAN * threshold:
            return False
        least = _CLEAR_TOTAL.get(self.costliest.cause, _CLEAR_TOTAL_OTHERWISE) * threshold
        return self.count >= _MANY or (self.blocked >= least and self.mean >= _CLEAR_MEAN * threshold)


def compare_stalls(pair: Pair) -> tuple[list[SiteChange], int]:
    """Also gives how many sites, of one run only, are too small or too rare to tell anything by."""
    # An older release did not tell start-up and workers apart, so what either run calls that is left out of both.
    left_out = {
        names.key(total.site)
        for run, names in zip(pair.runs, pair.names, strict=True)
        for loop in run.loops
        for total in loop.totals
        if total.site and (total.startup or loop.role == "worker")
    }
    before, after = (_groups(run, names, pair.threshold) for run, names in zip(pair.runs, pair.names, strict=True))
    changes, unclear = [], 0
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if key in left_out and not (old and new):
            continue
        change = _change(old, new, pair) if old and new else _appearance(old or after[key], new is not None, pair)
        if key[0] == _NO_LINE and change not in (None, Change.SAME) and not _agrees_with_whole(change, pair):
            change = Change.SAME if old and new else None
        if change is None:
            unclear += 1
        else:
            named = (new or before[key]).costliest
            figures = old.figures(pair.seconds[0]) if old else None, new.figures(pair.seconds[1]) if new else None
            changes.append(SiteChange(named.site, named.cause, change, *figures))
    return sorted(changes, key=lambda each: -_cost(each)), unclear


def _cost(change: SiteChange) -> float:
    return max(side.blocked_ms_per_s for side in (change.before, change.after) if side)


def _groups(run: Run, names: Names, threshold: float) -> dict[Key, _Group]:
    groups: defaultdict[Key, _Group] = defaultdict(_Group)
    for total in run.totals:
        if not total.is_machines and (total.worst_ms >= threshold or run.threshold_ms == threshold):
            groups[names.key(total.site) if total.site else (_NO_LINE, total.cause)].totals.append(total)
    for stall in (stall for loop in run.judged for stall in loop.stalls):
        if stall.site and (key := names.key(stall.site)) in groups:
            groups[key].listed.append(stall)
    return dict(groups)


def _appearance(group: _Group, is_new: bool, pair: Pair) -> Change | None:
    own, other = (1, 0) if is_new else (0, 1)
    expected = group.count * (pair.seconds[other] + _START_S) / (pair.seconds[own] + _START_S)
    if not group.is_clear(pair.threshold) or expected < _LEAST_EXPECTED or _may_have_lost_its_line(group, own, pair):
        return None
    return Change.NEW if is_new else Change.GONE


def _may_have_lost_its_line(group: _Group, own: int, pair: Pair) -> bool:
    """On a busy machine, or in native code, the same stalls may be given no line."""
    if group.costliest.site is None:
        return False
    here, there = (
        [
            total
            for total in pair.runs[side].totals
            if total.site is None and total.cause != "suspended" and total.worst_ms * _WAITING_FACTOR >= group.mean
        ]
        for side in (own, 1 - own)
    )
    spare = _blocked(there) / pair.seconds[1 - own] - _blocked(here) / pair.seconds[own]
    return spare * _WAITING_FACTOR >= group.blocked / pair.seconds[own]


def _blocked(totals: list[SiteTotal]) -> float:
    return sum(total.blocked_ms for total in totals)


def _agrees_with_whole(change: Change | None, pair: Pair) -> bool:
    """Stalls with no line may be those that had one in the other run."""
    before, after = (_blocked([total for total in run.totals if not total.is_machines]) for run in pair.runs)
    whole = agreed(*(direction(before * growth, after, NOISE_FACTOR) for growth in pair.growths()))
    return whole is (Change.WORSE if change in (Change.NEW, Change.WORSE) else Change.BETTER)


def _change(before: _Group, after: _Group, pair: Pair) -> Change:
    if not (before.is_clear(pair.threshold) or after.is_clear(pair.threshold)):
        return Change.SAME
    length, rate = _length_change(before, after), _rate_change(before, after, pair)
    if Change.SAME in (length, rate):
        return rate if length is Change.SAME else length
    whole = agreed(*(direction(before.blocked * growth, after.blocked, NOISE_FACTOR) for growth in pair.growths()))
    return length if whole is Change.SAME else whole


def _length_change(before: _Group, after: _Group) -> Change:
    is_waiting = before.costliest.cause == after.costliest.cause == "blocking-call"
    factor = _WAITING_FACTOR if is_waiting else NOISE_FACTOR
    factor *= _LONE_STALL_FACTOR if min(before.count, after.count) < _FEW else 1
    error = math.sqrt(sum(each.variance / each.count for each in (before, after)))
    if abs(after.mean - before.mean) < max(_LEAST_DIFFERENCE_MS, _STANDARD_ERRORS * error):
        return Change.SAME
    return agreed(direction(before.mean, after.mean, factor), direction(before.own_mean, after.own_mean, _OWN_FACTOR))


def _rate_change(before: _Group, after: _Group, pair: Pair) -> Change:
    # Near the threshold, how many stalls are counted depends on the machine's speed.
    is_marginal = min(before.mean, after.mean) < NOISE_FACTOR * pair.threshold
    if is_marginal and "blocking-call" not in (before.costliest.cause, after.costliest.cause):
        return Change.SAME
    if pair.before.threshold_ms != pair.after.threshold_ms:
        return Change.SAME
    return agreed(*(_count_change(before.count, after.count, growth) for growth in pair.growths()))


def _count_change(before: int, after: int, growth: float) -> Change:
    """With no change, each stall falls in the later run with a known chance, like the toss of a bent coin."""
    chance, tosses = growth / (1 + growth), before + after
    if abs(after - tosses * chance) < _CHANCE_SIGMAS * math.sqrt(tosses * chance * (1 - chance)):
        return Change.SAME
    return direction(before * growth, after, NOISE_FACTOR)

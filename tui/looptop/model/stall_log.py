"""A loop's stalls. However many there are, memory is bounded and the counts stay exact."""

import heapq
from collections import Counter, deque
from collections.abc import Iterable
from itertools import takewhile

from msgspec.structs import replace

from looptop.model.account import StackTime
from looptop.model.snapshot import Cause, Place, SiteTotal, Stall

KEEP_LATEST = 100
KEEP_LONGEST = 100
KEEP_SITES = 200
KEEP_STACKS = 500

SiteKey = tuple[str, int] | Cause
_StackTimes = dict[tuple[Cause, bool, tuple[Place, ...]], float]


def site_key(stall: Stall) -> SiteKey:
    return (stall.site.file, stall.site.line) if stall.site else stall.cause


def rank_sites(totals: Iterable[SiteTotal]) -> tuple[SiteTotal, ...]:
    """Join the totals of each site, such as those of several workers, and put the costliest first."""
    joined: dict[SiteKey, SiteTotal] = {}
    for total in totals:
        _add(joined, total)
    return tuple(sorted(joined.values(), key=lambda total: -total.blocked))


class StallLog:
    def __init__(self) -> None:
        self.count = 0
        self.blocked = 0.0
        self.by_cause: Counter[Cause] = Counter()
        self._stacks: _StackTimes = {}
        self._latest: deque[Stall] = deque(maxlen=KEEP_LATEST)
        self._longest: list[tuple[float, int, Stall]] = []
        self._sites: dict[SiteKey, SiteTotal] = {}
        self._views: tuple[tuple[Stall, ...], tuple[SiteTotal, ...]] | None = None

    def add(self, stall: Stall) -> None:
        self.count += 1
        self.blocked += total_of(stall).blocked
        self.by_cause[stall.cause] += 1
        _add_stack(self._stacks, stall)
        self._views = None
        self._latest.append(stall)
        heapq.heappush(self._longest, (stall.duration, stall.number, stall))
        if len(self._longest) > KEEP_LONGEST:
            heapq.heappop(self._longest)
        _add(self._sites, total_of(stall))
        if len(self._sites) > KEEP_SITES:
            self._forget_cheapest_site()

    def view(self, current: Stall | None) -> tuple[tuple[Stall, ...], tuple[SiteTotal, ...]]:
        if self._views is None:
            kept = {stall.number: stall for stall in (*self._latest, *(stall for _, _, stall in self._longest))}
            self._views = tuple(kept[number] for number in sorted(kept)), rank_sites(self._sites.values())
        stalls, sites = self._views
        return ((*stalls, current), rank_sites((*sites, total_of(current)))) if current else self._views

    def after(self, number: int) -> list[Stall]:
        """Of the latest, newest first."""
        return list(takewhile(lambda stall: stall.number > number, reversed(self._latest)))

    def stacks(self, current: Stall | None) -> tuple[StackTime, ...]:
        """Where all the blocked time went."""
        times = self._stacks.copy()
        if current:
            _add_stack(times, current)
        return tuple(StackTime(*key, blocked) for key, blocked in times.items())

    def _forget_cheapest_site(self) -> None:
        """Its stalls go on counting, under their cause."""
        cheapest = min((total for total in self._sites.values() if total.worst.site), key=lambda t: t.blocked)
        del self._sites[site_key(cheapest.worst)]
        nameless = replace(cheapest.worst, site=None, certainty="none", stack=(), split=(), excerpt=None)
        _add(self._sites, replace(cheapest, worst=nameless))


def total_of(stall: Stall) -> SiteTotal:
    blocked = 0 if stall.cause is Cause.SUSPENDED else stall.duration
    return SiteTotal(1, blocked, stall.start + stall.duration, stall)


def _add_stack(times: _StackTimes, stall: Stall) -> None:
    """Only the site's callers are known, so the other lines of a stall stand alone."""
    if stall.cause is Cause.SUSPENDED:
        return
    others = [((place,), ms) for place, ms in stall.split[1:]]
    for stack, ms in ((stall.stack, max(stall.duration - sum(ms for _, ms in others), 0)), *others):
        key = stall.cause, stall.certainty == "after", stack
        times[key] = times.get(key, 0) + ms
    while len(times) > KEEP_STACKS:
        cheapest = min((key for key in times if key[2]), key=times.__getitem__)
        nameless = cheapest[0], False, ()
        times[nameless] = times.get(nameless, 0) + times.pop(cheapest)


def _add(totals: dict[SiteKey, SiteTotal], new: SiteTotal) -> None:
    key = site_key(new.worst)
    if old := totals.get(key):
        worst = max(old.worst, new.worst, key=lambda stall: stall.duration)
        new = SiteTotal(old.count + new.count, old.blocked + new.blocked, max(old.last_at, new.last_at), worst)
    totals[key] = new

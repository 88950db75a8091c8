"""A loop's stalls. However many there are, memory is bounded and the counts stay exact."""

import heapq
from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from looptop.model.snapshot import Cause, SiteTotal, Stall

KEEP_LATEST = 100
KEEP_LONGEST = 100
KEEP_SITES = 200

SiteKey = tuple[str, int] | Cause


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
        self._latest: deque[Stall] = deque(maxlen=KEEP_LATEST)
        self._longest: list[tuple[float, int, Stall]] = []
        self._sites: dict[SiteKey, SiteTotal] = {}
        self._views: tuple[tuple[Stall, ...], tuple[SiteTotal, ...]] | None = None

    def add(self, stall: Stall) -> None:
        self.count += 1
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

    def _forget_cheapest_site(self) -> None:
        """Its stalls go on counting, under their cause."""
        cheapest = min((total for total in self._sites.values() if total.worst.site), key=lambda t: t.blocked)
        del self._sites[site_key(cheapest.worst)]
        nameless = replace(cheapest.worst, site=None, certainty="none", stack=(), split=(), excerpt=None)
        _add(self._sites, replace(cheapest, worst=nameless))


def total_of(stall: Stall) -> SiteTotal:
    blocked = 0 if stall.cause is Cause.SUSPENDED else stall.duration
    return SiteTotal(1, blocked, stall.start + stall.duration, stall)


def _add(totals: dict[SiteKey, SiteTotal], new: SiteTotal) -> None:
    key = site_key(new.worst)
    if old := totals.get(key):
        worst = max(old.worst, new.worst, key=lambda stall: stall.duration)
        new = SiteTotal(old.count + new.count, old.blocked + new.blocked, max(old.last_at, new.last_at), worst)
    totals[key] = new

"""Stalls added up by the line that is blamed."""

from collections.abc import Iterable

from looptop.model.cause import Cause
from looptop.model.stalls.view import SiteTotal, Stall

SiteKey = tuple[str, int] | Cause


def site_key(stall: Stall) -> SiteKey:
    return (stall.site.file, stall.site.line) if stall.site else stall.cause


def total_of(stall: Stall) -> SiteTotal:
    return SiteTotal(1, stall.blocked, stall.start + stall.duration, stall)


def add_total(totals: dict[SiteKey, SiteTotal], new: SiteTotal) -> None:
    key = site_key(new.worst)
    if old := totals.get(key):
        worst = max(old.worst, new.worst, key=lambda stall: stall.duration)
        new = SiteTotal(old.count + new.count, old.blocked + new.blocked, max(old.last_at, new.last_at), worst)
    totals[key] = new


def rank_sites(totals: Iterable[SiteTotal]) -> tuple[SiteTotal, ...]:
    """Join the totals of each site, such as those of several workers, and put the costliest first."""
    joined: dict[SiteKey, SiteTotal] = {}
    for total in totals:
        add_total(joined, total)
    return tuple(sorted(joined.values(), key=lambda total: -total.blocked))

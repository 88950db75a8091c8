"""Stalls added up by the line that is blamed."""

from collections.abc import Iterable

from looptop.model.cause import Cause
from looptop.model.code.frames import Frame, caller_of
from looptop.model.stalls.view import Caller, SiteTotal, Stall

_MAX_CALLERS = 8

SiteKey = tuple[tuple[str, int] | Cause | None, bool]


def site_key(total: SiteTotal) -> SiteKey:
    stall = total.worst
    line = (stall.site.file, stall.site.line) if stall.site else None if total.is_rest else stall.cause
    return line, stall.is_expected


def total_of(stall: Stall) -> SiteTotal:
    caller = caller_of(stall.site, stall.stack)
    callers = (Caller(caller, 1, stall.blocked),) if caller else ()
    return SiteTotal(1, stall.blocked, stall.start + stall.duration, stall, callers)


def add_total(totals: dict[SiteKey, SiteTotal], new: SiteTotal) -> None:
    key = site_key(new)
    if old := totals.get(key):
        worst = max(old.worst, new.worst, key=lambda stall: stall.duration)
        sums = old.count + new.count, old.blocked + new.blocked, max(old.last_at, new.last_at)
        new = SiteTotal(*sums, worst, _join_callers([*old.callers, *new.callers]), new.is_rest)
    totals[key] = new


def rank_sites(totals: Iterable[SiteTotal]) -> tuple[SiteTotal, ...]:
    """Join the totals of each site, such as those of several workers. The costliest come first, and start-up last."""
    joined: dict[SiteKey, SiteTotal] = {}
    for total in totals:
        add_total(joined, total)
    return tuple(sorted(joined.values(), key=lambda total: (total.worst.is_expected, total.is_rest, -total.blocked)))


def _join_callers(callers: list[Caller]) -> tuple[Caller, ...]:
    joined: dict[Frame, Caller] = {}
    for new in callers:
        old = joined.get(new.frame)
        joined[new.frame] = Caller(new.frame, old.count + new.count, old.blocked + new.blocked) if old else new
    return tuple(sorted(joined.values(), key=lambda caller: -caller.blocked)[:_MAX_CALLERS])

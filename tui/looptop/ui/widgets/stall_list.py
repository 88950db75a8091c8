from collections.abc import Callable, Hashable, Sequence

from rich.segment import Segment

from looptop.model.snapshot import SiteTotal
from looptop.model.stall_log import rank_sites, site_key, total_of
from looptop.outputs.bars import bar
from looptop.outputs.text import owner
from looptop.ui.rows import Row, clip, fit
from looptop.ui.view import View
from looptop.ui.widgets.row_list import RowList
from looptop.words import ago, count, duration, printable

_Order = tuple[str, Callable[[SiteTotal], float]]

_SITE_ORDERS: list[_Order] = [
    ("blocked time", lambda total: total.blocked),
    ("count", lambda total: total.count),
    ("worst", lambda total: total.worst.duration),
    ("last seen", lambda total: total.last_at),
]
_STALL_ORDERS: list[_Order] = [("time", lambda total: total.last_at), ("length", lambda total: total.worst.duration)]


class StallList(RowList[SiteTotal]):
    """The stalls of all loops, grouped by site or one by one."""

    EVERY_MS = 500

    grouped = True
    order = 0
    wanted = ""
    _most_blocked = 1.0

    def items(self, view: View) -> Sequence[SiteTotal]:
        loops = view.snapshot.loops
        if self.grouped:
            totals = rank_sites(total for loop in loops for total in loop.sites)
        else:
            totals = tuple(total_of(stall) for loop in loops for stall in loop.stalls)
        orders = _SITE_ORDERS if self.grouped else _STALL_ORDERS
        name, measure = orders[self.order % len(orders)]
        stalls = sum(loop.stall_count for loop in loops)
        kept = f"{len(totals):,} kept of " if not self.grouped and len(totals) < stalls else ""
        matching = f" · filter: {printable(self.wanted)}" if self.wanted else ""
        self.caption(f"{'Sites' if self.grouped else 'Stalls'} by {name}{matching}", kept + count(stalls, "stall"))
        self._most_blocked = max((total.blocked for total in totals), default=1) or 1
        return sorted(filter(self._matches, totals), key=measure, reverse=True)

    def key(self, item: SiteTotal) -> Hashable:
        return site_key(item.worst) if self.grouped else (item.worst.loop_id, item.worst.number)

    def when_empty(self, view: View) -> str:
        if self.wanted:
            return "No stall matches the filter. Esc clears it."
        return f"No stalls: no heartbeat has been {duration(view.snapshot.threshold)} late."

    def header(self, view: View, width: int) -> str:
        grouped = f"{'count':>6}{'worst':>8}" if self.grouped else ""
        first, when = ("blocked", "last seen") if self.grouped else ("length", "ended")
        return f"{first:>8} {'':<{_bar_width(width)}}{grouped}{when:>11}  {'cause':<14}site"

    def row(self, item: SiteTotal, view: View, width: int) -> Row:
        palette, stall = view.palette, item.worst
        going_on = any(
            loop.current_stall and self.key(total_of(loop.current_stall)) == self.key(item)
            for loop in view.snapshot.loops
        )
        row = [
            Segment(f"{duration(item.blocked if self.grouped else stall.duration):>8} ", palette.strong),
            Segment(bar(item.blocked / self._most_blocked, _bar_width(width)), palette.bad),
            Segment(f"{item.count:>6,}{duration(stall.duration):>8}" if self.grouped else ""),
            Segment(f"{'now' if going_on else ago(view.snapshot.now - item.last_at):>11}  ", palette.muted),
            Segment(fit(stall.cause, 14)),
            Segment(stall.where, palette.accent) if stall.site else Segment("no line to blame", palette.muted),
        ]
        return clip(row, width)

    def _matches(self, total: SiteTotal) -> bool:
        if not self.wanted:
            return True
        stall = total.worst
        text = f"{stall.cause} {stall.site.full if stall.site else ''} {owner(stall)} {stall.loop_id}".casefold()
        return all(word in text for word in self.wanted.casefold().split())


def _bar_width(width: int) -> int:
    return min(max((width - 90) // 3, 0), 30)

from collections.abc import Hashable, Sequence

from rich.segment import Segment

from looptop.formatting import ago, count, duration
from looptop.model.stalls.sites import site_key, total_of
from looptop.model.stalls.view import SiteTotal
from looptop.outputs.bars import bar
from looptop.outputs.text import owner
from looptop.ui.rows import Row, clip, fit
from looptop.ui.view import View
from looptop.ui.widgets.table import Order, Table

_SITE_ORDERS: list[Order] = [
    ("blocked time", lambda total: total.blocked),
    ("count", lambda total: total.count),
    ("worst", lambda total: total.worst.duration),
    ("last seen", lambda total: total.last_at),
]
_STALL_ORDERS: list[Order] = [("time", lambda total: total.last_at), ("length", lambda total: total.worst.duration)]


class StallList(Table[SiteTotal]):
    """The stalls of all loops, grouped by site or one by one."""

    EVERY_MS = 500

    GROUPINGS = "Sites", "Stalls"

    _most_blocked = 1.0

    @property
    def grouped(self) -> bool:
        return self.grouping == 0

    def all_items(self, view: View) -> Sequence[SiteTotal]:
        each_stall = (total_of(stall) for loop in view.snapshot.loops for stall in loop.stalls.kept)
        totals = view.snapshot.sites if self.grouped else tuple(each_stall)
        self._most_blocked = max((total.blocked for total in totals), default=1) or 1
        return totals

    def orders(self) -> Sequence[Order]:
        return _SITE_ORDERS if self.grouped else _STALL_ORDERS

    def titles(self, view: View, order: str, items: Sequence[SiteTotal]) -> tuple[str, str]:
        stalls = sum(loop.stalls.count for loop in view.snapshot.loops)
        kept = f"{len(items):,} kept of " if not self.grouped and len(items) < stalls else ""
        return f"{self.GROUPINGS[self.grouping]} by {order}", kept + count(stalls, "stall")

    def key(self, item: SiteTotal) -> Hashable:
        return site_key(item.worst) if self.grouped else (item.worst.loop_id, item.worst.number)

    def why_empty(self, view: View) -> str:
        return f"No stalls: no heartbeat has been {duration(view.snapshot.threshold)} late."

    def header(self, view: View, width: int) -> str:
        grouped = f"{'count':>6}{'worst':>8}" if self.grouped else ""
        first, when = ("blocked", "last seen") if self.grouped else ("length", "ended")
        return f"{first:>8} {'':<{_bar_width(width)}}{grouped}{when:>11}  {'cause':<14}site"

    def row(self, item: SiteTotal, view: View, width: int) -> Row:
        palette, stall = view.palette, item.worst
        going_on = any(
            loop.stalls.current and self.key(total_of(loop.stalls.current)) == self.key(item)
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

    def words(self, item: SiteTotal) -> str:
        stall = item.worst
        return f"{stall.cause} {stall.site.full if stall.site else ''} {owner(stall)} {stall.loop_id}"


def _bar_width(width: int) -> int:
    return min(max((width - 90) // 3, 0), 30)

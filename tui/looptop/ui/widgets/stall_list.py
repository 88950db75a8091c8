from collections.abc import Hashable, Sequence

from rich.cells import cell_len
from rich.segment import Segment

from looptop.formatting import ago, count, duration
from looptop.model.code.frames import Frame
from looptop.model.findings.finding import work_name
from looptop.model.stalls.sites import site_key, total_of
from looptop.model.stalls.view import SiteTotal, Stall
from looptop.outputs.bars import bar
from looptop.outputs.text import owner
from looptop.outputs.topics.stalls import REST
from looptop.ui.headline import Headline
from looptop.ui.palette import Palette
from looptop.ui.rows import Row, clip, fit, fit_route, width_of
from looptop.ui.view import View
from looptop.ui.widgets.table import Order, Table

_ALL_COLUMNS = 50  # their width, without the bar, the site and the route
_SITE_AT_LEAST = 22

_SITE_ORDERS: list[Order] = [
    ("blocked time", lambda total: (not total.worst.is_expected, not total.is_rest, total.blocked)),
    ("count", lambda total: total.count),
    ("worst", lambda total: total.worst.duration),
    ("last seen", lambda total: total.last_at),
]
_STALL_ORDERS: list[Order] = [("time", lambda total: total.last_at), ("length", lambda total: total.worst.duration)]


class StallList(Table[SiteTotal]):
    """The stalls of all loops, grouped by site or one by one."""

    EVERY_MS = EVERY_STALLED_MS = 500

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
        return site_key(item) if self.grouped else (item.worst.loop_id, item.worst.number)

    def why_empty(self, view: View) -> str:
        return f"No stalls: no heartbeat has been {duration(view.snapshot.threshold)} late."

    def site(self, item: SiteTotal) -> Frame | None:
        return item.worst.site

    def evidence_key(self, lead: Headline) -> Hashable:
        return self.key(total_of(lead.stall)) if lead.stall else super().evidence_key(lead)

    def header(self, view: View, width: int) -> str:
        first, when = ("blocked", "last seen") if self.grouped else ("length", "ended")
        grouped = f"{'count':>6}" if self.grouped else ""
        more = (f"{'worst':>8}" if self.grouped else "") + f"{when:>11}" if self._fits_all(width) else ""
        return f"{first:>8} {'':<{_bar_width(width)}}{grouped}{more}  {'cause':<14}site"

    def row(self, item: SiteTotal, view: View, width: int) -> Row:
        palette, stall = view.palette, item.worst
        current = (loop.stalls.current for loop in view.snapshot.loops)
        going_on = any(each and self.key(total_of(each)) == self.key(item) for each in current)
        when = f"{'now' if going_on else ago(view.snapshot.now - item.last_at):>11}"
        more = [Segment(f"{duration(stall.duration):>8}" if self.grouped else ""), Segment(when, palette.muted)]
        no_line = REST if item.is_rest else "no line to blame"
        row = [
            Segment(f"{duration(item.blocked if self.grouped else stall.duration):>8} ", palette.strong),
            Segment(
                bar(item.blocked / self._most_blocked, _bar_width(width)),
                palette.muted if stall.is_expected else palette.bad,
            ),
            Segment(f"{item.count:>6,}" if self.grouped else ""),
            *(more if self._fits_all(width) else ()),
            Segment("  " + fit("start-up" if stall.startup else "in a worker" if stall.in_worker else stall.cause, 14)),
        ]
        return end_with_site(row, stall, no_line, _work(item), palette, width)

    def words(self, item: SiteTotal) -> str:
        stall = item.worst
        work = work_name(stall.route, stall.entry)
        return f"{stall.cause} {stall.site.full if stall.site else ''} {owner(stall)} {work} {stall.loop_id}"

    def _fits_all(self, width: int) -> bool:
        """The site and the route matter more than the worst stall's length and the last one's time."""
        needed = (len(item.worst.where) + 2 + len(_work(item)) for item in self._items[:20])
        return width - _ALL_COLUMNS >= min(max([_SITE_AT_LEAST, *needed]), _ALL_COLUMNS)


def end_with_site(row: Row, stall: Stall, no_line: str, work: str, palette: Palette, width: int) -> Row:
    """Adds the site and the route. Short of room, the site loses its function, and then the route its start."""
    room, where = width - width_of(row) - 2, stall.where or no_line
    if stall.site and cell_len(where + work) > room:
        where = where.replace(stall.site.short, stall.site.place)
    work = fit_route(work, max(room - cell_len(where), 0))
    return clip(
        [*row, Segment(where, palette.accent if stall.site else palette.muted), Segment(f"  {work}".rstrip())], width
    )


def _work(total: SiteTotal) -> str:
    return work_name(total.route, total.entry, total.worst.site)


def _bar_width(width: int) -> int:
    return min(max((width - 90) // 3, 0), 30)

from collections.abc import Hashable, Sequence

from rich.segment import Segment

from looptop.formatting import byte_size, duration, printable
from looptop.model.code.frames import Frame, Origin
from looptop.model.findings import RULES
from looptop.model.report.entries import all_waits
from looptop.model.waits.view import Wait, merge_waits
from looptop.model.waits.words import trend_words, with_port
from looptop.ui.rows import Row, clip, column, fit, fit_route, gap, join, place_column, width_of
from looptop.ui.view import View
from looptop.ui.widgets.feature_table import FeatureTable
from looptop.ui.widgets.table import Order

_TROUBLE = {
    "deadlock": "■ DEADLOCK",
    "stuck": "■ STUCK",
    "task-died": "■ DIED",
    "will-not-exit": "■ NO EXIT",
    "backlog": "▲ BACKLOG",
    "leak": "▲ LEAK",
    "": "",
}
_GRAVITY = {trouble: -rank for rank, trouble in enumerate((*RULES, ""))}
_FIGURES, _TREND = 21, 11  # the widths of the count, the longest wait and the gap after them, and of the trend
_NARROWEST = 12  # of a column of text
_ROUTE = 24  # the most room that is kept for routes


class WaitList(FeatureTable[Wait]):
    """All that waits, by line and by what it waits on."""

    EVERY_MS = EVERY_STALLED_MS = 1000
    FEATURES = ("waits",)

    def all_items(self, view: View) -> Sequence[Wait]:
        if view.whole_run:
            return all_waits(view.loops)
        return merge_waits(wait for loop in view.loops if loop.waits for wait in loop.waits.groups)

    def orders(self) -> Sequence[Order]:
        return [
            ("trouble", _importance),
            ("count", lambda wait: wait.size or wait.count),
            ("longest", lambda wait: wait.longest),
            ("growth", lambda wait: wait.growth or 0),
        ]

    def words(self, item: Wait) -> str:
        return f"{item.site.full if item.site else ''} {_on(item)} {item.kind} {item.trouble} {' '.join(item.routes)}"

    def titles(self, view: View, order: str, items: Sequence[Wait]) -> tuple[str, str]:
        if not any(loop.waits for loop in view.loops):
            return f"Waits{view.scope}", ""
        waiting = sum(loop.waits.count for loop in view.loops if loop.waits)
        omitted = sum(loop.waits.omitted for loop in view.loops if loop.waits)
        past = ", and past trouble" if view.whole_run else ""
        return f"Waits by {order}{view.scope} · {waiting:,} waiting{past}", f"{omitted:,} not listed" if omitted else ""

    def why_empty(self, view: View) -> str:
        return "Nothing is waiting." if any(loop.waits for loop in view.loops) else "Counting…"

    def key(self, item: Wait) -> Hashable:
        return item.key

    def site(self, item: Wait) -> Frame | None:
        return item.site

    def header(self, view: View, width: int) -> str:
        mark, place, on, trend = self._widths(width)
        figures = f"{'trend':>{trend}}{'longest':>12}" if trend else f"{'age, trend':>12}"
        return f"{'':<{mark}}{'line':<{place}}{'on':<{on}}{'count':>7}{figures}"

    def row(self, item: Wait, view: View, width: int) -> Row:
        palette, (mark, place, on, trend) = view.palette, self._widths(width)
        is_growing = item.leaks or item.backlog
        longest = "" if item.size is not None else "≥ " * item.at_least + duration(item.longest)
        holder = f"held at {item.holders[0].site.place}" if item.stuck and item.holders else ""
        growth = Segment(
            f"{trend_words(item.kind, item.growth):>{trend or 12}}", palette.poor if is_growing else palette.muted
        )
        age = Segment(f"{longest:>12}")
        row = [
            Segment(fit(_TROUBLE[item.trouble], mark), (palette.poor if is_growing else palette.bad) + palette.strong),
            Segment(
                place_column(item.site.place, place) if item.site else column("no line", place),
                palette.accent if _is_own(item) else palette.muted,
            ),
            Segment(column(_on(item), on)),
            Segment(f"{_count(item):>7}", palette.strong),
            *((growth, age) if trend else (growth if is_growing or not longest else age,)),
        ]
        room = width - width_of(row) - 2
        routes = [fit_route(printable(route), room).rstrip() for route in item.routes[:2]]
        notes = ([Segment(note)] for note in (*routes, holder, "keeps it alive" * item.keeps_alive) if note)
        return clip([*row, gap(2), *join(notes, room)], width)

    def _widths(self, width: int) -> tuple[int, int, int, int]:
        """The widths of the columns for the mark, the line, what is waited on, and the trend.

        Where routes need its room, the trend has no column, and takes the place of the age in rows that grow.
        """
        waits = self._items
        mark = max((len(_TROUBLE[wait.trouble]) + 1 for wait in waits if wait.trouble), default=0)
        place = max([7, *(len(wait.site.place) for wait in waits if wait.site)]) + 2
        on = max((len(_on(wait)) for wait in waits), default=2) + 2
        route = min(max((len(wait.routes[0]) for wait in waits if wait.routes), default=0), _ROUTE)
        most, room = max(width * 3 // 10, _NARROWEST), width - mark - _FIGURES - route
        trend = _TREND if not route or room - _TREND >= min(place, most) + min(on, most) else 0
        room -= trend
        place = min(place, most, max(room - min(on, max(room // 3, _NARROWEST)), _NARROWEST))
        return mark, place, min(on, most, max(room - place, _NARROWEST)), trend


def _importance(wait: Wait) -> tuple[int, bool, bool, int]:
    return _GRAVITY[wait.trouble], not wait.delegates, _is_own(wait), wait.size or wait.count


def _on(wait: Wait) -> str:
    return with_port(wait.on, wait.port) + {"dead": " (dead task)", "listener": " (listener)"}.get(wait.kind, "")


def _count(wait: Wait) -> str:
    """A queue or a buffer shows what the fullest holds."""
    if wait.size is None:
        return f"{wait.count:,}"
    return byte_size(wait.size) if wait.kind == "buffer" else f"{wait.size:,}"


def _is_own(wait: Wait) -> bool:
    return wait.site is not None and wait.site.origin is Origin.APP

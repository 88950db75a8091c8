from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic

from looptop.formatting import printable
from looptop.model.code.frames import Frame
from looptop.ui.headline import Headline
from looptop.ui.view import View
from looptop.ui.widgets.row_list import Item, RowList

Order = tuple[str, Callable[[Any], Any]]  # its name, and what to sort by, the largest first


class Table(RowList[Item], Generic[Item]):
    """A list that the user can sort, filter and group."""

    GROUPINGS: tuple[str, ...] = ()

    order = 0
    grouping = 0
    wanted = ""
    note_rows = 0  # how many rows it needs below its items, for notes

    def all_items(self, view: View) -> Sequence[Item]:
        raise NotImplementedError

    def orders(self) -> Sequence[Order]:
        raise NotImplementedError

    def words(self, item: Item) -> str:
        """What the filter searches."""
        raise NotImplementedError

    def site(self, item: Item) -> Frame | None:
        return None

    def evidence_key(self, lead: Headline) -> Hashable:
        """The key of the row that the headline is about."""
        items = self.items(self.view) if self.view else ()
        return next((self.key(item) for item in items if lead.site and self.site(item) == lead.site), None)

    def choose_evidence(self, lead: Headline) -> None:
        self._chosen_key = self.evidence_key(lead)
        self.redraw()

    def titles(self, view: View, order: str, items: Sequence[Item]) -> tuple[str, str]:
        raise NotImplementedError

    def why_empty(self, view: View) -> str:
        raise NotImplementedError

    def items(self, view: View) -> Sequence[Item]:
        orders, items, wanted = self.orders(), self.all_items(view), self.wanted.casefold().split()
        name, measure = orders[self.order % len(orders)]
        title, subtitle = self.titles(view, name, items)
        self.caption(title + (f" · filter: {printable(self.wanted)}" if wanted else ""), subtitle)
        matching = (item for item in items if all(word in self.words(item).casefold() for word in wanted))
        return sorted(matching, key=measure, reverse=True)

    def redraw(self) -> None:
        """A table that is hidden still updates its items, since the detail that hides it shows one of them."""
        if self.view and not self.size:
            self._items, self._drawn_at = self.items(self.view), self.view.snapshot.now
        super().redraw()

    def when_empty(self, view: View) -> str:
        return "Nothing matches the filter. Esc clears it." if self.wanted else self.why_empty(view)

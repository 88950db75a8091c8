from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input

from looptop.ui.headline import Headline
from looptop.ui.keys import Key, bind
from looptop.ui.tabs.tab import Tab
from looptop.ui.view import View
from looptop.ui.widgets.detail import Detail
from looptop.ui.widgets.table import Table

_FEW_ROWS = 6  # these leave room for the detail in a short terminal


class TableTab(Tab):
    """A table, and the detail of its chosen row. The same keys sort, filter and open on all such tabs."""

    BINDINGS: ClassVar[list[BindingType]] = [
        bind("g", "group"),
        bind("o", "order"),
        bind("slash", "filter", priority=True),  # or keys typed right after it would miss the field
        bind("enter", "open"),
    ]

    def __init__(self, table: Table[Any], detail: Detail[Any] | None, filter_hint: str) -> None:
        super().__init__()
        self.table, self.detail = table, detail
        self._filter = Input(placeholder=filter_hint, compact=True, max_length=200)
        self._filter.display = False

    def compose(self) -> ComposeResult:
        yield from (self.table.add_class("box"), self._filter)
        if self.detail:
            yield self.detail.add_class("box")

    def keys(self, loops: int) -> tuple[Key, ...]:
        group = [Key("g", "Group", "group")] if self.table.GROUPINGS else []
        usual = Key("Enter", "Open", "open"), *group, Key("o", "Order", "order"), Key("/", "Filter", "filter")
        return (*usual, Key("a", "All loops", "all_loops")) if self.FEATURES and loops > 1 else usual

    def open_evidence(self, lead: Headline) -> None:
        self._filter.clear()
        self.table.wanted = ""
        self.table.choose_evidence(lead)
        self.call_after_refresh(self.action_open)

    def show(self, view: View, at_once: bool) -> None:
        super().show(view, at_once)
        self.set_class(self.detail is not None and self.table.row_count + self.table.note_rows <= _FEW_ROWS, "-few")
        self._show_detail()

    def go_back(self) -> bool:
        in_detail = self.has_class("-open")
        had_something = self._filter.display or bool(self._filter.value) or in_detail
        if not in_detail:
            self._filter.clear()
        self.remove_class("-open")
        self.on_input_submitted()
        return had_something

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "filter" or self.screen.focused is not self._filter

    def action_group(self) -> None:
        self.table.grouping, self.table.order = (self.table.grouping + 1) % (len(self.table.GROUPINGS) or 1), 0
        self.relist()

    def action_order(self) -> None:
        self.table.order += 1
        self.relist()

    def action_filter(self) -> None:
        self._filter.display = True
        self.screen.set_focus(self._filter)

    async def action_open(self) -> None:
        if self.detail and self.table.chosen is not None:
            self.table.keep_choice()
            self.add_class("-open")
            self.detail.focus()
            self.call_after_refresh(self._show_detail)

    def on_input_changed(self, event: Input.Changed) -> None:
        # open_evidence clears the field too. This message comes later, and must not undo its choice of a row.
        if (wanted := event.value.strip()) != self.table.wanted:
            self.table.wanted = wanted
            self.relist()

    def on_input_submitted(self) -> None:
        self._filter.display = False
        self.screen.set_focus(self.table)

    def on_row_list_moved(self) -> None:
        if self.detail:
            self.detail.scroll_home(animate=False)

    def relist(self) -> None:
        self.table.forget_choice()
        self.table.redraw()
        self._show_detail()

    def _show_detail(self) -> None:
        if self.detail and self.detail.is_mounted and self.table.view is not None:
            self.detail.show_item(self.table.chosen, self.table.view)

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from looptop.ui.headline import Headline
from looptop.ui.keys import Key, bind
from looptop.ui.tabs.table_tab import TableTab
from looptop.ui.widgets.flame_graph import FlameGraph
from looptop.ui.widgets.profile_detail import ProfileDetail
from looptop.ui.widgets.profile_list import ProfileList


class TopTab(TableTab):
    FEATURES = ("profile",)
    BINDINGS: ClassVar[list[BindingType]] = [bind("f", "flame")]

    def __init__(self) -> None:
        super().__init__(ProfileList(), ProfileDetail(), "file, function or route")
        self._flame = FlameGraph()

    def compose(self) -> ComposeResult:
        yield from (*super().compose(), self._flame)

    def keys(self, loops: int) -> tuple[Key, ...]:
        span = Key("h", "Span", "whole_run")
        if self.has_class("-flame"):
            walk = Key("← ↑ ↓ →", "Move", "go_down"), Key("Enter", "Zoom", "zoom_in"), Key("Esc", "Back", "back")
            return Key("f", "Table", "flame"), *walk, span
        return Key("f", "Flame graph", "flame"), *super().keys(loops), span

    def enter(self) -> None:
        self.screen.set_focus(self._flame if self.has_class("-flame") else self.table)

    def open_evidence(self, lead: Headline) -> None:
        self.remove_class("-flame")
        self.table.grouping = 0
        super().open_evidence(lead)

    def go_back(self) -> bool:
        if not self.has_class("-flame"):
            return super().go_back()
        if not self._flame.zoom_out():
            self.action_flame()
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_for_hidden_table = self.has_class("-flame") and action in ("filter", "group", "order")
        return not is_for_hidden_table and super().check_action(action, parameters)

    def action_flame(self) -> None:
        self.remove_class("-open").toggle_class("-flame")
        self.enter()

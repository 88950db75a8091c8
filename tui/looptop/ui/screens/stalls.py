from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from looptop.outputs.text import stall_report
from looptop.ui.screens.tab import Tab
from looptop.ui.view import View
from looptop.ui.widgets.stall_detail import StallDetail
from looptop.ui.widgets.stall_list import StallList

_DETAIL_EVERY_MS = 500


class StallsTab(Tab):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("g", "group"),
        Binding("o", "order"),
        Binding("slash", "filter", priority=True),  # or a quick typist's next keys would miss the field
        Binding("y", "copy"),
        Binding("enter", "open"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._list = StallList(classes="box")
        self._filter = Input(placeholder="file, function, cause, task or PID", compact=True, max_length=200)
        self._filter.display = False
        self._detail = StallDetail(classes="box")
        self._detail_shown_at = 0.0

    def compose(self) -> ComposeResult:
        yield from (self._list, self._filter, self._detail)

    def show(self, view: View, at_once: bool) -> None:
        super().show(view, at_once)
        if at_once or abs(view.snapshot.now - self._detail_shown_at) >= _DETAIL_EVERY_MS or view.paused:
            self._detail_shown_at = view.snapshot.now
            self._show_detail()

    def go_back(self) -> bool:
        busy = self._filter.display or bool(self._filter.value) or self._detail.has_focus
        if not self._detail.has_focus:
            self._filter.clear()
        self.on_input_submitted()
        return busy

    def action_group(self) -> None:
        self._list.grouped, self._list.order = not self._list.grouped, 0
        self._relist()

    def action_order(self) -> None:
        self._list.order += 1
        self._relist()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "filter" or self.screen.focused is not self._filter

    def action_filter(self) -> None:
        self._filter.display = True
        self.screen.set_focus(self._filter)

    def action_open(self) -> None:
        self._detail.focus()

    def action_copy(self) -> None:
        if chosen := self._list.chosen:
            self.app.copy_to_clipboard(stall_report(chosen.worst))
            self.notify("The stall was sent to your terminal's clipboard.")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._list.wanted = event.value.strip()
        self._relist()

    def on_input_submitted(self) -> None:
        self._filter.display = False
        self.screen.set_focus(self._list)

    def on_row_list_moved(self) -> None:
        self._detail.scroll_home(animate=False)

    def _relist(self) -> None:
        self._list.forget_choice()
        self._list.redraw()
        self._show_detail()

    def _show_detail(self) -> None:
        chosen, view = self._list.chosen, self._list.view
        if view is not None and self._detail.is_mounted:
            self._detail.show_stall(chosen.worst if chosen else None, view.palette)

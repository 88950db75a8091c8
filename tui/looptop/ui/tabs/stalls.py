from typing import ClassVar

from textual.binding import BindingType

from looptop.outputs.text import stall_report
from looptop.ui.keys import Key, bind
from looptop.ui.tabs.table_tab import TableTab
from looptop.ui.widgets.stall_detail import StallDetail
from looptop.ui.widgets.stall_list import StallList


class StallsTab(TableTab):
    BINDINGS: ClassVar[list[BindingType]] = [bind("y", "copy")]

    def __init__(self) -> None:
        super().__init__(StallList(), StallDetail(), "file, function, cause, route, task or PID")

    def keys(self, loops: int) -> tuple[Key, ...]:
        return *super().keys(loops), Key("y", "Copy", "copy")

    def action_copy(self) -> None:
        if chosen := self.table.chosen:
            self.app.copy_to_clipboard(stall_report(chosen.worst))
            self.notify("The stall was sent to your terminal's clipboard.")

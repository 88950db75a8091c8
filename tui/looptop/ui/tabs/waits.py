from looptop.ui.keys import Key
from looptop.ui.tabs.table_tab import TableTab
from looptop.ui.widgets.wait_detail import WaitDetail
from looptop.ui.widgets.wait_list import WaitList


class WaitsTab(TableTab):
    FEATURES = ("waits",)

    def __init__(self) -> None:
        super().__init__(WaitList(), WaitDetail(), "file, function, what it waits on, or route")

    def keys(self, loops: int) -> tuple[Key, ...]:
        return *super().keys(loops), Key("h", "Span", "whole_run")

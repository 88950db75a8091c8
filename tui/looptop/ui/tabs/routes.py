from looptop.ui.keys import Key
from looptop.ui.tabs.table_tab import TableTab
from looptop.ui.widgets.route_detail import RouteDetail
from looptop.ui.widgets.route_list import RouteList


class RoutesTab(TableTab):
    FEATURES = ("routes", "profile")

    def __init__(self) -> None:
        super().__init__(RouteList(), RouteDetail(), "method or route")

    def keys(self, loops: int) -> tuple[Key, ...]:
        return *super().keys(loops), Key("h", "Span", "whole_run")

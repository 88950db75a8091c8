from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from looptop.ui.screens.tab import Tab
from looptop.ui.widgets.loop_list import LoopList


class ProcessesTab(Tab):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open")]

    def __init__(self) -> None:
        super().__init__()
        self._list = LoopList(classes="box")

    def compose(self) -> ComposeResult:
        yield self._list

    async def action_open(self) -> None:
        if chosen := self._list.chosen:
            await self.run_action(f"app.open_loop({chosen.id!r})")

    async def on_click(self, event: events.Click) -> None:
        if event.chain == 2:
            await self.action_open()

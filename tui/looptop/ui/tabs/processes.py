from textual import events

from looptop.ui.tabs.table_tab import TableTab
from looptop.ui.widgets.loop_list import LoopList


class ProcessesTab(TableTab):
    def __init__(self) -> None:
        super().__init__(LoopList(), None, "PID, name, runtime or health")

    async def action_open(self) -> None:
        if chosen := self.table.chosen:
            await self.run_action(f"app.open_loop({chosen.id!r})")

    async def on_click(self, event: events.Click) -> None:
        if event.chain == 2:
            await self.action_open()

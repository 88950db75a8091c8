from typing import Generic

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from looptop.ui.view import View
from looptop.ui.widgets.row_list import Item


class Detail(VerticalScroll, Generic[Item]):
    """All that is known of the chosen row."""

    BORDER_TITLE = "Detail"

    def __init__(self) -> None:
        super().__init__()
        self._shown: object = None
        self._text = Static()  # kept, since a query for it fails while the app shuts down

    def describe(self, item: Item, view: View) -> RenderableType:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield self._text

    def show_item(self, item: Item | None, view: View) -> None:
        """Costs little unless something has changed, and the item changes only when its table is drawn."""
        before, self._shown = self._shown, (item, view.palette, view.span, self.size)
        if before != self._shown:
            self._text.update("" if item is None else self.describe(item, view))

from itertools import zip_longest

from textual import events
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from looptop.ui.rows import Row
from looptop.ui.view import View


class Panel(Widget):
    """Draws rows from a view, and repaints only those that changed. It never asks for a new layout."""

    ALLOW_SELECT = False
    EVERY_MS = 0.0  # figures that flicker faster than people read are drawn less often

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.view: View | None = None
        self._drawn: list[Row] = []
        self._drawn_at = 0.0
        self._captions = "", ""

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        raise NotImplementedError

    def show(self, view: View, at_once: bool) -> None:
        self.view = view
        if at_once or self.is_due(view):
            self.redraw()

    def is_due(self, view: View) -> bool:
        stalled = view.loop is not None and view.loop.current_stall is not None
        return stalled or abs(view.snapshot.now - self._drawn_at) >= self.EVERY_MS

    def redraw(self) -> None:
        width, height = self.size
        if self.view is None or not width or not height:
            return
        before, self._drawn = self._drawn, self.draw(self.view, width, height)[:height]
        self._drawn_at = self.view.snapshot.now
        changed = [y for y, (old, new) in enumerate(zip_longest(before, self._drawn)) if old != new]
        if changed:
            self.refresh(Region(0, changed[0], width, changed[-1] - changed[0] + 1))

    def caption(self, title: str, subtitle: str = "") -> None:
        if (title, subtitle) != self._captions:
            self._captions = title, subtitle
            self.border_title, self.border_subtitle = Content(title), Content(subtitle)

    def render_line(self, y: int) -> Strip:
        row = self._drawn[y] if y < len(self._drawn) else []
        return Strip(row).adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def on_resize(self) -> None:
        self.redraw()

    async def on_click(self, event: events.Click) -> None:
        if action := event.style.meta.get("action"):
            await self.run_action(action)

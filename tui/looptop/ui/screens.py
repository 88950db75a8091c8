"""The base of every screen. It closes three races in Textual."""

from typing import TypeVar

from textual import events
from textual.await_complete import AwaitComplete
from textual.geometry import Offset
from textual.screen import Screen
from textual.widget import Widget

_Result = TypeVar("_Result")


class GuardedScreen(Screen[_Result]):
    def on_resize(self, event: events.Resize) -> None:
        """Each new size makes a screen tell itself of that size. Two sizes in its queue would take turns for ever."""
        if event.size != self.app.size:
            event.stop().prevent_default()

    def get_widget_and_offset_at(self, x: int, y: int) -> tuple[Widget | None, Offset | None]:
        """A widget that was removed keeps its place until the next layout. Selecting text in it would fail."""
        widget, offset = super().get_widget_and_offset_at(x, y)
        return (widget, offset) if widget and widget.is_attached else (None, None)

    def dismiss(self, result: _Result | None = None) -> AwaitComplete:
        """A second click or key may already be queued. It would close the screen below, or fail for want of one."""
        return super().dismiss(result) if self.is_active else AwaitComplete()

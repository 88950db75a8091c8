"""What the dashboard and the picker both change in Textual's App."""

from collections.abc import Sequence
from typing import TypeVar

from textual.app import App
from textual.filter import LineFilter, NoColor
from textual.screen import Screen

from looptop.ui.screens import GuardedScreen

_Result = TypeVar("_Result")
_FILTERS = (NoColor(),)


class BaseApp(App[_Result]):
    def get_default_screen(self) -> Screen[object]:
        return GuardedScreen(id="_default")

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Under NO_COLOR, Textual paints in greys. This leaves the terminal's own colours instead."""
        return _FILTERS if self.no_color else super().get_line_filters()

"""Under NO_COLOR, Textual paints in greys. This leaves the terminal's own colours instead."""

from collections.abc import Sequence
from typing import TypeVar

from textual.app import App
from textual.filter import LineFilter, NoColor

_Result = TypeVar("_Result")
_FILTERS = (NoColor(),)


class NoColorApp(App[_Result]):
    def get_line_filters(self) -> Sequence[LineFilter]:
        return _FILTERS if self.no_color else super().get_line_filters()

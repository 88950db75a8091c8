from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Log

from looptop.formatting import MAX_COLUMNS, plain_lines
from looptop.target import Output
from looptop.ui.tabs.tab import Tab
from looptop.ui.view import View

_MAX_LINES = 2000


class _OutputLog(Log):
    BORDER_TITLE = "Output"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("k", "scroll_up"), Binding("j", "scroll_down")]


class OutputTab(Tab):
    """Follows the command's output, as plain text."""

    def __init__(self, output: Output) -> None:
        super().__init__()
        self._output = output
        self._log = _OutputLog(max_lines=_MAX_LINES, classes="box")
        self._open_line = 0  # the length of the last line, which has no end yet

    def compose(self) -> ComposeResult:
        yield self._log

    def show(self, view: View, at_once: bool) -> None:
        if view.paused or not self._log.size or not (text := self._output.read_new()):
            return
        first, *rest = plain_lines(text, _MAX_LINES)
        first = first[: max(MAX_COLUMNS - self._open_line, 0)]
        self._open_line = len(rest[-1]) if rest else self._open_line + len(first)
        self._log.write("\n".join([first, *rest]), scroll_end=self._log.is_vertical_scroll_end)

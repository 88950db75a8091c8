from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from looptop.formatting import printable
from looptop.ui.view import View

_KEYS = [
    ("z  h", "Zoom the timeline. Show the histogram of 10 s or of the whole run."),
    ("n  p", "Go to the next or the previous loop."),
    ("↑ ↓  j k", "Move in a list. Choosing a run shows its own histogram."),
    ("g  o  /  y", "In Stalls: group, order, filter, and copy for a bug report."),
    ("1 2 …  Esc", "Open a tab. Go back."),
    ("q  Ctrl+C", "Quit."),
]
_WORDS = [
    ("heartbeat", "A timer on the loop, every 10 ms: ♥ fired, ♡ some missed, · none."),
    ("lag", "How late a heartbeat fired. Every request waits this long too."),
    ("ELU", "The share of time that the loop was not waiting for events."),
    ("stall", "Lag at or over the threshold. Its site is the line to fix."),
    ("health", "Over 10 s: slow (p99 ≥ 10 ms, or ELU > 90%), degraded (lag ≥ 100 ms)."),
]


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q,enter", "dismiss")]

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view

    def compose(self) -> ComposeResult:
        view = self._view
        table = Table.grid(padding=(0, 2))
        table.add_column(style=view.palette.accent, no_wrap=True)
        table.add_column()
        notices = [("note", notice) for notice in view.snapshot.notices]
        for name, text in (*view.controls.help, *_KEYS, ("", ""), *_WORDS, *notices):
            table.add_row(Text(name), Text(printable(text)))
        box = VerticalScroll(Static(table), classes="dialog")
        box.border_title, box.border_subtitle = "Help", "Esc closes"
        yield box

    def on_click(self) -> None:
        self.dismiss()

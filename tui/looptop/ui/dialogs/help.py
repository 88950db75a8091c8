from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from looptop.formatting import printable
from looptop.ui.screens import GuardedScreen
from looptop.ui.view import View

_KEYS = [
    ("1 2 …  Esc", "Open a tab. Go back."),
    ("Enter", "On Live: go to the evidence for the banner. In a list: open the row."),
    ("↑ ↓  j k", "Move in a list. Choosing a run shows its own histogram."),
    ("g  o  /", "In a list: group, order, filter."),
    ("f  y", "In Top: the flame graph. In Stalls: copy for a bug report."),
    ("h  z", "Show the last 10 s or the whole run. Zoom the timeline."),
    ("n  p  a", "Go to the next or the previous loop. Add up all loops, or show one."),
    ("B", "Mark this moment as before, and see how the figures change."),
    ("q  Ctrl+C", "Quit."),
]
_WORDS = [
    ("heartbeat", "A timer on the loop, every 10 ms: ♥ fired, ♡ some missed, · none, ˜ dozing."),
    ("lag", "How late a heartbeat fired. Every request waits this long too."),
    ("ELU", "The share of time that the loop was not waiting for events."),
    ("stall", "Lag at or over the threshold. Its site is the line to fix."),
    ("health", "Over 10 s: slow (p99 ≥ 10 ms, or ELU > 90%), degraded (lag ≥ 100 ms)."),
]


class HelpScreen(ModalScreen[None], GuardedScreen[None]):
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

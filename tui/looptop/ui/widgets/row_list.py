from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from looptop.ui.rows import Row, middle, paragraph, restyle
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel

Item = TypeVar("Item")


# Not Textual's DataTable: updating one with live rows costs many times as much. See `make bench ARGS=tables`.
class RowList(Panel, Generic[Item], can_focus=True):
    """A table with a cursor, which stays on its item while rows come, go and change places."""

    ALWAYS_CHOOSES = True  # otherwise there is no cursor until it is moved, and the newest row stays in view
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
        Binding("home", "move(-1000000)"),
        Binding("end", "move(1000000)"),
    ]

    class Moved(Message):
        pass

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._items: Sequence[Item] = ()
        self._chosen_key: Hashable = None
        self._top = 0
        # Called at once, whereas the Moved message arrives only after any keys that are already queued.
        self.when_moved: Callable[[], None] = lambda: None

    def items(self, view: View) -> Sequence[Item]:
        raise NotImplementedError

    def key(self, item: Item) -> Hashable:
        raise NotImplementedError

    def header(self, view: View, width: int) -> str:
        raise NotImplementedError

    def row(self, item: Item, view: View, width: int) -> Row:
        raise NotImplementedError

    def when_empty(self, view: View) -> str:
        raise NotImplementedError

    @property
    def row_count(self) -> int:
        return len(self._items)

    @property
    def chosen(self) -> Item | None:
        index = self._index()
        return None if index is None else self._items[index]

    def keep_choice(self) -> None:
        """Until it is moved, the cursor is on whichever row comes first. This ties it to the item that is there now."""
        if (chosen := self.chosen) is not None:
            self._chosen_key = self.key(chosen)

    def forget_choice(self) -> None:
        self._chosen_key = None
        self._top = 0

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        self._items = items = self.items(view)
        if not items:
            return middle(paragraph(self.when_empty(view), view.palette.muted, width - 2), width, height)
        index, room = self._index(), max(height - 1, 1)
        top = len(items) if index is None else min(max(self._top, index - room + 1), index)
        self._top = top = max(min(top, len(items) - room), 0)
        rows = [[Segment(" " + self.header(view, width - 1), view.palette.muted)]]
        for at, item in enumerate(items[top : top + room], top):
            row = [Segment("▌" if at == index else " ", view.palette.accent), *self.row(item, view, width - 1)]
            rows.append(restyle(row, view.palette.chosen, width) if at == index else row)
        return rows

    def action_move(self, step: int) -> None:
        index = self._index()
        self._choose(len(self._items) - 1 if index is None else index + step)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and 1 <= offset.y <= len(self._items) - self._top:
            self._choose(self._top + offset.y - 1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def _index(self) -> int | None:
        found = (at for at, item in enumerate(self._items) if self.key(item) == self._chosen_key)
        return next(found, 0 if self.ALWAYS_CHOOSES and self._items else None)

    def _choose(self, index: int) -> None:
        if self._items:
            self._chosen_key = self.key(self._items[min(max(index, 0), len(self._items) - 1)])
            self.redraw()
            self.when_moved()
            self.post_message(self.Moved())

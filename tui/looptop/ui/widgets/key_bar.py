from itertools import zip_longest

from textual.app import ComposeResult
from textual.widgets import Footer
from textual.widgets._footer import FooterKey

from looptop.ui.keys import Key
from looptop.ui.view import View

_LAST = Key("?", "Help", "help"), Key("q", "Quit", "quit")


class KeyBar(Footer):
    """Textual's Footer, with the keys in order of use, and only as many as fit beside Help and Quit."""

    def __init__(self) -> None:
        super().__init__(show_command_palette=False, compact=True)
        self._wanted: list[Key] = []
        self._widgets: list[FooterKey] = []

    def show(self, view: View, at_once: bool) -> None:
        before, self._wanted = self._wanted, _fitting(_by_use(view), self.app.size.width)
        if before != self._wanted:
            self.refresh(recompose=True)

    def compose(self) -> ComposeResult:
        return ()

    async def recompose(self) -> None:
        """Footer calls this whenever the focus moves. It relabels the widgets that are there, and adds any it lacks.

        Replacing them would be slow, and a cache in Textual keeps the painted lines of the last 1,024 widgets.
        """
        if not self.is_attached or self._pruning:
            return
        bound = {each.binding.action: each.binding.key for each in reversed(self.screen.active_bindings.values())}
        keys = [key for key in self._wanted if key.action in bound]
        added = [FooterKey("", "", "", "", classes="-compact") for _ in keys[len(self._widgets) :]]
        self._widgets += added
        for widget, key in zip_longest(self._widgets, keys):
            widget.display = key is not None
            if key:
                _relabel(widget, key, bound[key.action])
        await self.mount_all(added)


def _relabel(widget: FooterKey, key: Key, pressed: str) -> None:
    widget.key = pressed
    if (widget.key_display, widget.description, widget.action) != key:
        widget.key_display, widget.description, widget.action = key
        for last in _LAST:
            widget.set_class(key == last, f"-{last.action}")
        widget.refresh(layout=True)


def _by_use(view: View) -> list[Key]:
    common = list(view.controls.keys)
    if len(view.snapshot.loops) > 1:
        common.insert(sum(key.action.startswith("scenario") for key in common), Key("n", "Next loop", "next_loop(1)"))
    ordered = [*common, *view.tab_keys] if view.tab == "Live" else [*view.tab_keys, *common]
    return [*view.controls.first, *ordered, Key("t", "Theme", "switch_theme")]


def _fitting(keys: list[Key], width: int) -> list[Key]:
    room, fitting = width - 1 - sum(map(_width, _LAST)), []
    for key in keys:
        if _width(key) <= room:
            room -= _width(key)
            fitting.append(key)
    return [*fitting, *_LAST]


def _width(key: Key) -> int:
    return len(f"{key.name} {key.label}  ")

from textual.containers import Container

from looptop.ui.keys import Key
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel


class Tab(Container):
    """One page of the dashboard. Only the one in front is shown new views."""

    _panels: tuple[Panel, ...] = ()

    def show(self, view: View, at_once: bool) -> None:
        self._panels = self._panels or tuple(self.query(Panel))
        for panel in self._panels:
            panel.show(view, at_once)

    def keys(self) -> tuple[Key, ...]:
        """Its own keys for the key bar, the most useful first."""
        return ()

    def enter(self) -> None:
        first = next((widget for widget in self.query("*") if widget.can_focus and widget.display), None)
        self.screen.set_focus(first)

    def go_back(self) -> bool:
        """Undo what Esc should undo here. False if there was nothing."""
        return False

from textual.containers import Container

from looptop.ui.headline import Headline
from looptop.ui.keys import Key
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel


class Tab(Container):
    """One page of the dashboard. Only the one in front is shown new views."""

    FEATURES: tuple[str, ...] = ()  # the detail that agents are asked for while this tab is in front

    _panels: tuple[Panel, ...] = ()

    def show(self, view: View, at_once: bool) -> None:
        panels = self._panels or tuple(self.query(Panel))
        if self.is_mounted:  # a frame may come while only some of its panels are there
            self._panels = panels
        for panel in panels:
            panel.show(view, at_once)

    def keys(self, loops: int) -> tuple[Key, ...]:
        """Its own keys for the key bar, the most useful first."""
        return ()

    def enter(self) -> None:
        first = next((widget for widget in self.query("*") if widget.can_focus and widget.display), None)
        self.screen.set_focus(first)

    def open_evidence(self, lead: Headline) -> None:
        """Show the evidence for this headline, if the tab has any."""

    def go_back(self) -> bool:
        """Handles Esc, such as by closing a detail. Returns False if there was nothing to undo."""
        return False

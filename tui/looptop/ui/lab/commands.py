from functools import partial
from typing import Protocol, cast

from textual.command import CommandList, CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.widgets import Input

from looptop.formatting import printable
from looptop.ui.screens import GuardedScreen
from looptop.ui.view import View


class _Host(Protocol):
    view: View

    async def open_and_run(self, name: str) -> None: ...


class ScenarioCommands(Provider):
    """The catalogue in the command palette. Choosing a scenario shows it and runs it."""

    async def discover(self) -> Hits:
        async for hit in self.search(""):
            yield DiscoveryHit(hit.prompt, hit.command, hit.text)

    async def search(self, query: str) -> Hits:
        app, words = cast(_Host, self.app), query.lower().split()
        for scenario in app.view.catalogue.scenarios:
            text = printable(f"{scenario.name:<17} {scenario.title}")
            if all(word in f"{text} {scenario.topic}".lower() for word in words):
                shown = Content(text).stylize("bold $primary", 0, len(scenario.name))
                score = 1 if scenario.name == query.strip() else 0.8 if query.strip() in scenario.name else 0.5
                yield Hit(score, shown, partial(app.open_and_run, scenario.name), text)


class ScenarioPalette(CommandPalette, GuardedScreen[None]):
    def __init__(self) -> None:
        super().__init__([ScenarioCommands], placeholder="Run a scenario…", id="--command-palette")

    def on_input_changed(self, event: Input.Changed) -> None:
        """A key typed just before Esc arrives after it. Its search would fail, since the list is being removed."""
        if self not in self.app.screen_stack:
            event.stop().prevent_default()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Textual raises KeyError if the list is paged before it has been laid out."""
        is_paging = action == "command_list" and parameters in (("page_up",), ("page_down",))
        return not is_paging or bool(self.query_one(CommandList).scrollable_content_region)

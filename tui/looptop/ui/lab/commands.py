from functools import partial
from typing import Protocol, cast

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from looptop.formatting import printable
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

from collections.abc import Hashable, Sequence

from rich.segment import Segment

from looptop.formatting import printable
from looptop.scenario import Broken, Scenario
from looptop.ui.palette import Palette
from looptop.ui.rows import Row, clip, fit
from looptop.ui.view import View
from looptop.ui.widgets.row_list import RowList

_TOPIC = 18
_TOPICS_FROM = 35


def role_mark(scenario: Scenario, palette: Palette) -> Segment:
    marks = {"problem": Segment("✗ ", palette.bad), "fix": Segment("✓ ", palette.good)}
    return marks.get(scenario.role or "", Segment("· ", palette.muted))


class ScenarioList(RowList[Scenario | Broken]):
    EVERY_MS = EVERY_STALLED_MS = 1000

    def items(self, view: View) -> Sequence[Scenario | Broken]:
        items: list[Scenario | Broken] = [*view.catalogue.broken, *view.catalogue.scenarios]
        place = next((at for at, item in enumerate(items, 1) if item.name == self._chosen_key), 1)
        self.caption("Scenarios", f"{place}/{len(items)}" if items else "")
        return items

    def key(self, item: Scenario | Broken) -> Hashable:
        return item.name

    def choose(self, name: str) -> None:
        self._chosen_key = name

    def when_empty(self, view: View) -> str:
        return "The scenarios are listed once an event loop is seen."

    def header(self, view: View, width: int) -> str:
        return f"{'topic':<{_TOPIC}}" * (width >= _TOPICS_FROM) + "✗ problem  ✓ fix"

    def row(self, item: Scenario | Broken, view: View, width: int) -> Row:
        palette, name, has_topics = view.palette, printable(item.name), width >= _TOPICS_FROM
        if isinstance(item, Broken):
            return clip([Segment(f"{'Broken file':<{_TOPIC}}" * has_topics + f"! {name}", palette.warn)], width)
        at = self._items.index(item)
        repeats = at > self._top and getattr(self._items[at - 1], "topic", None) == item.topic
        lead = fit("" if repeats else printable(item.topic), _TOPIC) if has_topics else "  " * (item.role == "fix")
        return clip([Segment(lead, palette.strong), role_mark(item, palette), Segment(name, palette.accent)], width)

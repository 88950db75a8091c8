from collections.abc import Hashable, Sequence

from rich.segment import Segment

from looptop.formatting import printable
from looptop.scenario import Broken, Scenario
from looptop.ui.palette import Palette
from looptop.ui.rows import Row, clip, fit
from looptop.ui.view import View
from looptop.ui.widgets.row_list import RowList

_TOPIC = 18
_NAME = 17
_TITLES_FROM = 56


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
        return f"{'topic':<{_TOPIC}}✗ problem  ✓ fix"

    def row(self, item: Scenario | Broken, view: View, width: int) -> Row:
        palette, name = view.palette, fit(printable(item.name), _NAME)
        if isinstance(item, Broken):
            problem = f"line {item.line}: {printable(item.problem)}"
            return clip([Segment(f"{'Broken file':<{_TOPIC}}! {name}{problem}", palette.warn)], width)
        at = self._items.index(item)
        repeats = at > self._top and getattr(self._items[at - 1], "topic", None) == item.topic
        topic = Segment(fit("" if repeats else printable(item.topic), _TOPIC), palette.strong)
        title = [Segment(printable(item.title))] if width >= _TITLES_FROM else []
        return clip(
            [topic, role_mark(item, palette), Segment(name if title else name.rstrip(), palette.accent), *title], width
        )

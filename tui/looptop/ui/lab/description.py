"""The words around the two columns: what to watch before a run, and what was measured after it."""

from rich.segment import Segment

from looptop.formatting import printable
from looptop.model.lab.comparison import compare_runs
from looptop.scenario import Parameter
from looptop.ui.lab.choice import Choice
from looptop.ui.rows import Row, clickable, clip, join, paragraph
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel


class Description(Panel):
    EVERY_MS = EVERY_STALLED_MS = 1000

    def __init__(self, choice: Choice) -> None:
        super().__init__()
        self._choice = choice

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        scenario, palette = self._choice.scenario(view), view.palette
        if scenario is None:
            broken = next((each for each in view.catalogue.broken if each.name == self._choice.name), None)
            problem = broken and f"Broken file, line {broken.line}: {broken.problem}. It is {broken.file}"
            return paragraph(printable(problem), palette.warn, width) if problem else []
        parameters = [self._parameter(each, view) for each in scenario.parameters]
        chosen = self._choice.parameter(view)
        first = scenario.parameters.index(chosen) if chosen else 0
        if len(join(parameters, width, 4)) == len(join(parameters, 10 * width, 4)):
            first = 0
        room = height - bool(parameters)
        titled = paragraph(printable(f"{scenario.title}. {scenario.watch}"), palette.strong, width)
        watch = titled if len(titled) <= room else paragraph(printable(scenario.watch), palette.strong, width)[:room]
        return [*watch, join(parameters[first:], width, 4)]

    def _parameter(self, parameter: Parameter, view: View) -> Row:
        palette, value = view.palette, f" {self._choice.value(parameter):,} "
        shown = [Segment(f" {value} ", palette.accent)]
        if parameter == self._choice.parameter(view):
            less, more = (clickable(palette.accent, f"app.press('{key}')") for key in ("left", "right"))
            shown = [Segment("◀", less), Segment(value, palette.filled(palette.accent)), Segment("▶", more)]
        return [Segment(f"{printable(parameter.name)} "), *shown, Segment(f" {parameter.bounds}", palette.muted)]


class Comparison(Panel):
    EVERY_MS = 500

    def __init__(self, choice: Choice) -> None:
        super().__init__()
        self._choice = choice

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        match self._choice.runs(view):
            case [first, second] if first and second:
                sentence = compare_runs(first, second, view.snapshot.threshold) or ""
                return paragraph(printable(sentence), view.palette.accent, width)
            case [_, _]:
                return [clip([Segment("Press a to run both in turn, and compare them.", view.palette.muted)], width)]
        return []

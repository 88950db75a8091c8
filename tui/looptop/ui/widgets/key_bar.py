from rich.segment import Segment

from looptop.ui.rows import Row, clickable, gap, join, restyle, spread, width_of
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel

_Key = tuple[str, str, str]

_BY_TAB: dict[str, list[_Key]] = {
    "Live": [("z", "Zoom", "app.zoom"), ("h", "Histogram", "app.whole_run")],
    "Scenarios": [
        ("Enter", "Run", "app.press('enter')"),
        ("a", "Run both", "app.press('a')"),
        ("o", "Results", "app.press('o')"),
        ("e", "Parameter", "app.press('e')"),
    ],
    "Processes": [("Enter", "Open", "app.press('enter')")],
    "Stalls": [
        ("g", "Group", "app.press('g')"),
        ("o", "Order", "app.press('o')"),
        ("/", "Filter", "app.press('/')"),
        ("y", "Copy", "app.press('y')"),
    ],
}


class KeyBar(Panel):
    """The most useful keys that fit. Each can be clicked."""

    EVERY_MS = 1000

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        def render(keys: list[_Key], room: int) -> Row:
            accent, plain = view.palette.accent, view.palette.plain
            parts = (
                [Segment(key, clickable(accent, act)), Segment(f" {label}", clickable(plain, act))]
                for key, label, act in keys
            )
            return join(parts, room)

        common: list[_Key] = [*view.controls.keys]
        if len(view.snapshot.loops) > 1:
            common.insert(
                sum(key.action.startswith("app.scenario") for key in view.controls.keys),
                ("n", "Next loop", "app.step(1)"),
            )
        own = _BY_TAB.get(view.tab, [])
        keys = [*view.controls.first, *([*common, *own] if view.tab == "Live" else [*own, *common])]
        right = [*render([("?", "Help", "app.help"), ("q", "Quit", "app.quit")], width), gap(1)]
        left = [gap(1), *render([*keys, ("t", "Theme", "app.switch_theme")], width - width_of(right) - 3)]
        return [restyle(spread(left, right, width), view.palette.on_surface, width)]

from rich.segment import Segment

from looptop.outputs.topics.parts import loop_name
from looptop.ui.rows import Row, clickable, fit, restyle, spread, width_of
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel

_ROOM_FOR_NAMES = 36
_ALL_TABS_FROM = 72


class TitleBar(Panel):
    """The tabs, and what is being watched."""

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        palette = view.palette
        is_roomy = width >= sum(len(name) + 4 for name in view.tabs) + _ROOM_FOR_NAMES
        left = [Segment(" looptop " if is_roomy else "", palette.accent)]
        for number, name in enumerate(view.tabs, 1):
            style = palette.filled(palette.accent) if name == view.tab else palette.muted
            label = f"{number} {name}" if name == view.tab or width >= _ALL_TABS_FROM else str(number)
            left.append(
                Segment(
                    f" {label} " if is_roomy or name == view.tab else f" {label}",
                    clickable(style, f"app.tab({number})"),
                )
            )
        room = width - width_of(left) - 2
        right = []
        if view.loop:
            loops = view.snapshot.loops
            place = [each.id for each in loops].index(view.loop.id) + 1
            which = f" · {place}/{len(loops)}" if len(loops) > 1 else ""
            name = loop_name(view.loop)
            if len(name + which) > room:
                name = name.replace("pid ", "", 1) if len(name + which) - 4 <= room else str(view.loop.pid)
            right = [
                Segment(
                    f"{fit(name, room - len(which)).rstrip()}{which} ", clickable(palette.plain, "app.next_loop(1)")
                )
            ]
        if (room := room - width_of(right) - 3) >= 4:
            right.insert(0, Segment(fit(view.target.label, room).rstrip() + (" · " if right else " "), palette.muted))
        return [restyle(spread(left, right, width), palette.on_surface, width)]

from rich.segment import Segment

from looptop.outputs.topics.parts import loop_name
from looptop.ui.rows import Row, clickable, fit, restyle, spread, width_of
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel


class TitleBar(Panel):
    """The tabs, and what is being watched."""

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        palette = view.palette
        left = [Segment(" looptop ", palette.accent)]
        for number, name in enumerate(view.tabs, 1):
            style = palette.filled(palette.accent) if name == view.tab else palette.muted
            left.append(Segment(f" {number} {name} ", clickable(style, f"app.tab({number})")))
        room = width - width_of(left) - 2
        right = []
        if view.loop:
            loops = view.snapshot.loops
            place = [each.id for each in loops].index(view.loop.id) + 1
            which = f" · {place}/{len(loops)}" if len(loops) > 1 else ""
            name = loop_name(view.loop)
            if len(name + which) > room:
                name = name.removeprefix("pid ")
            right = [
                Segment(
                    f"{fit(name, room - len(which)).rstrip()}{which} ", clickable(palette.plain, "app.next_loop(1)")
                )
            ]
        if (room := room - width_of(right) - 3) >= 4:
            right.insert(0, Segment(fit(view.target.label, room).rstrip() + (" · " if right else " "), palette.muted))
        return [restyle(spread(left, right, width), palette.on_surface, width)]

from rich.cells import cell_len
from rich.segment import Segment

from looptop.ui.headline import headline
from looptop.ui.rows import Row, clickable, clip, restyle, spread, width_of
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel


class Banner(Panel):
    """The worst trouble of any loop, in one sentence."""

    EVERY_STALLED_MS = 1

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        palette, lead = view.palette, headline(view)
        filled = palette.filled(lead.style)
        body = filled if lead.alarm else palette.plain
        label = Segment(f"  {lead.label}  ", filled)
        right = [Segment("  ‖ PAUSED  ", palette.filled(palette.accent))] if view.paused else []
        if not right and view.tab == "Live" and lead.tab not in (None, "Live"):
            right = [Segment(f"⏎ {lead.tab} ", clickable(body if lead.alarm else palette.accent, "app.evidence"))]
        room = width - width_of(right) - bool(right)
        fitting = (text for text in lead.wordings if label.cell_length + 2 + cell_len(text) <= room)
        left = clip([label, Segment(f"  {next(fitting, lead.wordings[-1])}", body)], room)
        row = restyle(spread(left, right, width), body, width)
        if height < 3:
            return [row]
        block = width if lead.alarm else label.cell_length
        return [[Segment("▄" * block, lead.style)], row, [Segment("▀" * block, lead.style)]]

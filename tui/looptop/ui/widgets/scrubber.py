from datetime import UTC, datetime

from rich.segment import Segment
from textual import events

from looptop.formatting import clock
from looptop.recording.player import Player
from looptop.ui.rows import Row, clickable, runs_of, width_of
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel


class Scrubber(Panel):
    """The whole recording as a bar, with the playhead and the stalls."""

    DEFAULT_CSS = "Scrubber { height: 1; }"

    def __init__(self, player: Player) -> None:
        super().__init__()
        self._player = player
        self._bar = range(0)
        self._stall_cells: set[int] = set()

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        player, palette = self._player, view.palette
        length = clock(player.end - player.start)
        state = f" {'▶' if player.playing else '‖'} {player.speed:g}×".ljust(9)
        left = [Segment(state, clickable(palette.accent, "app.pause"))]
        left.append(Segment(f"{clock(player.position - player.start):>{len(length)}} ", palette.strong))
        moment = datetime.fromtimestamp((player.epoch + player.position) / 1000, UTC)
        right = [Segment(f" {length}  {moment:{'%Y-%m-%d ' if width >= 110 else ''}%H:%M:%S} UTC ", palette.muted)]
        bar = range(width_of(left), max(width - width_of(right), width_of(left) + 1))
        if bar != self._bar:
            self._bar = bar
            self._stall_cells = {self._cell(mark.at) for mark in player.marks}
        head = self._cell(player.position)
        cells = [("━", palette.accent) if x < head else ("─", palette.faint) for x in range(len(bar))]
        for x in self._stall_cells:
            cells[x] = "┃", palette.bad
        cells[head] = "●", palette.bad if head in self._stall_cells else palette.strong
        return [[*left, *runs_of(cells), *right]]

    async def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x in self._bar:
            await self.run_action(f"app.seek_share({self._bar.index(event.x) / max(len(self._bar) - 1, 1)})")

    def _cell(self, at: float) -> int:
        player = self._player
        return round((at - player.start) / max(player.end - player.start, 1) * (len(self._bar) - 1))

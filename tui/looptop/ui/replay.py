"""The dashboard over a recording: the same screens, with a playhead."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from looptop.formatting import printable
from looptop.recording.player import Player
from looptop.target import Target
from looptop.ui.app import Dashboard
from looptop.ui.keys import Controls, Key, bind
from looptop.ui.supervisor import supervise
from looptop.ui.widgets.scrubber import Scrubber

_LONGEST_SEEK_S = 60  # the dashboard does not answer while it seeks
_HELP = (
    ("space", "Play or pause."),
    ("[  ]", "Go to the previous or the next stall, and pause there."),
    ("← →", "Go back or on by 5 s, or by a minute with Shift. Or click on the bar."),
    ("<  >", "Play slower or faster."),
    ("r  e  t", "Go to the start. Go to the end. Switch the theme."),
)


class _Recorded(Target):
    def __init__(self, player: Player) -> None:
        self.label = printable(f"{player.name} (replay)")
        self._player = player

    def why_no_loop(self) -> str:
        return "None had run by this point of the recording."

    def ending(self) -> str | None:
        if not self._player.at_end:
            return None
        return "The recording was cut short here." if self._player.cut_notice else "The recording ends here."


class ReplayDashboard(Dashboard):
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("left", "skip(-5)"),
        bind("right", "skip(5)"),
        bind("shift+left", "skip(-60)"),
        bind("shift+right", "skip(60)"),
        bind("home", "reset"),
        bind("e,end", "seek_share(1)"),
        bind("left_square_bracket", "stall(-1)"),
        bind("right_square_bracket", "stall(1)"),
        bind("less_than_sign,comma", "speed(-1)"),
        bind("greater_than_sign,full_stop", "speed(1)"),
    ]

    def __init__(self, player: Player, time_to_leave: Callable[[], bool] = lambda: False) -> None:
        self._player = player
        self._scrubber = Scrubber(player)
        super().__init__(player, _Recorded(player), time_to_leave)

    def compose(self) -> ComposeResult:
        *above, keys = super().compose()
        yield from (*above, self._scrubber, keys)

    def controls(self) -> Controls:
        keys = (
            Key("space", "Pause" if self._player.playing else "Play", "pause"),
            Key("[ ]", "Stall", "stall(1)"),
            Key("← →", "Seek", "skip(5)"),
            Key("< >", "Speed", "speed(1)"),
            Key("e", "End", "seek_share(1)"),
        )
        return Controls(keys, _HELP)

    def action_pause(self) -> None:
        self._player.toggle()
        self._show()

    def action_reset(self) -> None:
        self.action_seek_share(0)

    def action_skip(self, seconds: float) -> None:
        self._player.seek(self._player.position + seconds * 1000)
        self._show()

    def action_seek_share(self, share: float) -> None:
        player = self._player
        player.seek(player.end if share >= 1 else player.start + share * (player.end - player.start))
        self._show()

    def action_stall(self, direction: int) -> None:
        if not self._player.jump_to_stall(direction):
            self._tell(f"There is no {'later' if direction > 0 else 'earlier'} stall.")
        self._show()

    def action_speed(self, steps: int) -> None:
        self._player.change_speed(steps)
        self._show()

    def _show(self, at_once: bool = True) -> None:
        super()._show(at_once)
        self._scrubber.show(self.view, at_once=True)


def show_replay(player: Player, time_to_leave: Callable[[], bool]) -> None:
    supervise(ReplayDashboard(player, time_to_leave), time_to_leave, _LONGEST_SEEK_S)

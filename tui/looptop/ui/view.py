from dataclasses import dataclass

from looptop.formatting import count, printable
from looptop.model.lab.view import Run
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.scenario import NO_SCENARIOS, Catalogue
from looptop.target import Target
from looptop.ui.keys import Controls, Key
from looptop.ui.palette import Palette


@dataclass(frozen=True)
class View:
    """All that a widget may draw from: one snapshot, and what the user has chosen."""

    snapshot: Snapshot
    loop: LoopSnapshot | None
    target: Target
    palette: Palette
    ending: str | None
    paused: bool
    controls: Controls
    span_s: int
    whole_run: bool
    chosen_run: Run | None
    tabs: tuple[str, ...]
    tab: str
    tab_keys: tuple[Key, ...]
    all_loops: bool = True  # on the tabs that can add loops up
    before: Snapshot | None = None  # the snapshot that the user marked with B
    catalogue: Catalogue = NO_SCENARIOS
    starting: str | None = None  # a scenario that has been asked for
    queued: tuple[str, ...] = ()  # the scenarios that are waiting for their turn

    @property
    def loops(self) -> tuple[LoopSnapshot, ...]:
        """The loops whose figures are added up on screen."""
        if not self.all_loops and self.loop:
            return (self.loop,)
        return self.snapshot.loops if self.whole_run else self.snapshot.current_loops

    @property
    def loops_before(self) -> tuple[LoopSnapshot, ...]:
        """The loops to compare those with, as they were at the user's mark.

        A loop that began after the mark, as in a restarted server, is compared with all the loops that ran then.
        """
        if self.before is None:
            return ()
        shown = self.loop.id if self.loop and not self.all_loops else None
        return tuple(loop for loop in self.before.loops if loop.id == shown) or self.before.current_loops

    @property
    def scope(self) -> str:
        """Text to append to a title, saying which loops are shown."""
        if len(self.snapshot.loops) < 2 or self.loop is None:
            return ""
        return f" · {count(len(self.loops), 'loop')}" if self.all_loops else f" · pid {self.loop.pid}"

    @property
    def span(self) -> str:
        return "whole run" if self.whole_run else "10 s"

    def why_unmeasured(self, feature: str) -> str | None:
        reasons = [loop.unmeasured.get(feature) for loop in self.loops]
        return printable(f"Not measured, because {reasons[0]}.") if reasons and all(reasons) else None

from dataclasses import dataclass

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
    catalogue: Catalogue = NO_SCENARIOS
    starting: str | None = None  # a scenario that has been asked for

from dataclasses import dataclass

from looptop.model.snapshot import LoopSnapshot, Run, Snapshot
from looptop.scenario import NO_SCENARIOS, Catalogue
from looptop.subject import Subject
from looptop.ui.keys import Controls
from looptop.ui.palette import Palette


@dataclass(frozen=True)
class View:
    """All that a widget may draw from: one snapshot, and what the user has chosen."""

    snapshot: Snapshot
    loop: LoopSnapshot | None
    subject: Subject
    palette: Palette
    ending: str | None
    paused: bool
    controls: Controls
    span_s: int
    whole_run: bool
    chosen_run: Run | None
    tabs: tuple[str, ...]
    tab: str
    catalogue: Catalogue = NO_SCENARIOS
    starting: str | None = None  # a scenario that has been asked for

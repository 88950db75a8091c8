from dataclasses import dataclass, field

from looptop.model.code.code import Code
from looptop.model.events import Exited, ProcessReading
from looptop.model.memory.state import MemoryState
from looptop.model.routes.endings import Apps
from looptop.model.settings import Settings
from looptop.model.stalls.view import Stall
from looptop.wire.messages import HEARTBEAT_MS, Collecting


@dataclass
class ProcessState:
    """What the loops of one process share."""

    source: int
    pid: int
    settings: Settings
    code: Code
    heard_at: float
    apps: Apps  # shared by all processes
    interval: float = HEARTBEAT_MS
    scenarios: tuple[str, ...] = ()
    features: tuple[str, ...] | None = None  # None until its agent has spoken
    name: str = ""
    folder: str = ""
    traces_sync_io: bool | None = None
    reading: ProcessReading | None = None
    collecting_since: float | None = None
    last_collection: tuple[float, float] = (0, 0)  # the start and the end of a full one
    events_dropped: int = 0
    ended: bool = False
    exited: Exited | None = None
    last_stall: Stall | None = None  # the one that was going on as it ended
    main_loop: int | None = None  # the loop that is given the findings about the whole process
    memory: MemoryState = field(init=False)

    def __post_init__(self) -> None:
        self.memory = MemoryState(self.heard_at + self.settings.warmup_ms)

    def note_collecting(self, notice: Collecting) -> None:
        if notice.done and self.collecting_since is not None:
            self.last_collection = self.collecting_since, notice.at
        self.collecting_since = None if notice.done else notice.at

    def full_collection_ms(self, start: float, end: float) -> float:
        """Returns how much of this span a full collection took.

        The samples may miss it, since a collection on another thread can let the loop run before it ends.
        """
        since, until = self.last_collection
        if self.collecting_since is not None and start - self.interval <= self.collecting_since < end:
            since, until = self.collecting_since, end
        return max(min(until, end) - max(since, start), 0)

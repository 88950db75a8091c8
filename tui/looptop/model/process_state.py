from dataclasses import dataclass

from looptop.model.code.code import Code
from looptop.model.events import ProcessReading
from looptop.model.routes.endings import Apps
from looptop.model.settings import Settings
from looptop.wire.messages import HEARTBEAT_MS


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
    reading: ProcessReading | None = None
    collecting_since: float | None = None
    events_dropped: int = 0
    ended: bool = False

"""The model's frozen answers. Times are milliseconds, and None is a figure that could not be measured."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from looptop.model.events import Excerpt, ProcessReading
from looptop.wire.messages import Counters
from looptop.words import printable

Certainty = Literal["live", "after", "none"]


class Cause(StrEnum):
    CPU = "cpu"
    BLOCKING_CALL = "blocking-call"
    GC = "gc"
    GIL = "gil"
    MICROTASKS = "microtasks"
    SATURATION = "saturation"
    STARVED = "starved"
    SUSPENDED = "suspended"
    UNKNOWN = "unknown"


class Health(StrEnum):
    """From best to worst."""

    OK = "ok"
    SLOW = "slow"
    DEGRADED = "degraded"
    BLOCKED = "blocked"


class LoopState(StrEnum):
    RUNNING = "running"
    WARMING_UP = "warming up"
    SUSPENDED = "suspended"
    STOPPED = "stopped"  # its process lives, and may run a loop on this thread again
    ENDED = "ended"


class Origin(StrEnum):
    APP = "app"
    LIBRARY = "library"
    RUNTIME = "runtime"


class Place(Struct, frozen=True):
    """A frame, and whose code it is."""

    file: str
    line: int
    function: str
    origin: Origin

    @property
    def short(self) -> str:
        return printable(f"{self.file.rpartition('/')[2]}:{self.line} in {self.function}")

    @property
    def full(self) -> str:
        return printable(f"{self.file}:{self.line} in {self.function}")


class Lag(Struct, frozen=True):
    p50: float
    p90: float
    p99: float
    max: float
    bins: tuple[int, ...]  # counts between histogram.BIN_EDGES_MS


class Figures(Struct, frozen=True):
    lag: Lag | None
    elu: float | None
    seen: int
    expected: int


class Stall(Struct, frozen=True):
    loop_id: str
    number: int  # within its loop
    start: float
    duration: float
    ended: bool
    cause: Cause
    certainty: Certainty = "none"
    site: Place | None = None
    stack: tuple[Place, ...] = ()  # innermost first
    split: tuple[tuple[Place, float], ...] = ()  # the time that each line held, the site first
    task: str | None = None
    holder: str | None = None  # the thread that held the GIL, to which the stack belongs
    evidence: str = ""
    advice: str = ""
    excerpt: Excerpt | None = None
    call: str | None = None  # the native call at the site, where the agent knows it
    phase: str | None = None  # of Node's loop: timers, poll or check

    @property
    def where(self) -> str:
        """The site in a few words, or nothing."""
        if self.site is None:
            return ""
        return self.site.short if self.certainty == "live" else f"{self.site.short} (a guess)"


class SiteTotal(Struct, frozen=True):
    """The stalls at one line, or those of one cause that have no line."""

    count: int
    blocked: float
    last_at: float
    worst: Stall


class Finding(Struct, frozen=True):
    rule: str
    text: str


class SyncCall(Struct, frozen=True):
    call: str
    site: Place
    count: int


class Slot(Struct, frozen=True):
    """One step of the timeline."""

    lag: float  # the most that a heartbeat was overdue
    seen: int
    expected: int


class Timeline(Struct, frozen=True):
    last: int  # the newest slot's number: its time over timeline.SLOT_MS
    slots: tuple[Slot | None, ...]  # oldest first; None where no loop ran


class RequestFigures(Struct, frozen=True):
    """Each request is timed from when it was due."""

    count: int
    errors: int
    p50: float
    p99: float
    max: float


class Load(Struct, frozen=True):
    at: float
    rate: int  # asked for
    answered_per_s: float | None
    recent: RequestFigures | None  # the last 10 s
    waiting: int
    longest_wait: float


class Run(Struct, frozen=True):
    number: int
    loop_id: str
    scenario: str
    start: float
    total: float
    figures: Figures
    ended: bool
    result: str | None = None
    error: str | None = None
    output: tuple[str, ...] = ()
    parameters: dict[str, float] = {}
    abandoned: bool = False
    requests: RequestFigures | None = None


class LoopSnapshot(Struct, frozen=True):
    id: str
    source: int
    pid: int
    runtime: str
    thread: str
    state: LoopState
    health: Health
    recent: Figures  # the last 10 s
    overall: Figures
    elu_now: float | None  # the last second
    timeline: Timeline
    current_stall: Stall | None
    stalls: tuple[Stall, ...]  # the longest and the latest, in order of time, the current one included
    stall_count: int
    blocked: float
    sites: tuple[SiteTotal, ...]  # by blocked time, most first
    findings: tuple[Finding, ...]
    sync_calls: tuple[SyncCall, ...]
    counters: Counters | None
    process: ProcessReading | None
    events_dropped: int
    scenarios: tuple[str, ...]

    @property
    def on_main_thread(self) -> bool:
        return self.thread in ("MainThread", "main")


class Snapshot(Struct, frozen=True):
    start: float
    now: float
    threshold: float
    loops: tuple[LoopSnapshot, ...]
    loops_omitted: int
    worst_lag: float | None  # of any loop, and not cleared by a reset
    runs: tuple[Run, ...]
    notices: tuple[str, ...]
    load: Load | None = None

"""All that the model is ever told. Times are milliseconds on looptop's monotonic clock.

`source` numbers a connection to an agent. Unlike a PID, it is never reused.
"""

from msgspec import Struct

from looptop.wire.messages import Frame, Hello, Message


class Tick(Struct, frozen=True):
    """Everything that agents had sent by this time has been read, so what is missing is silence."""

    at: float


class Connected(Struct, frozen=True):
    source: int
    at: float
    pid: int
    hello: Hello


class Heard(Struct, frozen=True):
    source: int
    at: float
    message: Message


class Disconnected(Struct, frozen=True):
    source: int
    at: float


class ThreadReading(Struct, frozen=True):
    """What the kernel says of a loop's thread between two looks. All fields add up over time."""

    source: int
    loop: int
    since: float
    at: float
    cpu: float = 0
    others_cpu: float = 0
    stopped: float = 0
    runnable: float = 0  # seen ready to run, but not running
    run_delay: float = 0  # the kernel's own count of that, credited only once the thread runs
    agent_runnable: float = 0
    agent_run_delay: float = 0
    unseen: float = 0  # looptop did not get to look either


class OutsideThread(Struct, frozen=True):
    ident: int
    name: str
    owns_gil: bool
    stack: tuple[Frame, ...]


class OutsideStacks(Struct, frozen=True):
    """Stacks read from outside the process, at some moment between `since` and `at`."""

    source: int
    since: float
    at: float
    threads: tuple[OutsideThread, ...]


class ProcessReading(Struct, frozen=True):
    source: int
    at: float
    cpu: float | None  # 1 is a whole core
    rss_bytes: int | None
    threads: int | None
    connections: int | None


class Excerpt(Struct, frozen=True):
    """The source around a line."""

    file: str
    line: int
    first_line: int = 1
    lines: tuple[str, ...] = ()
    imports: frozenset[str] = frozenset()
    problem: str | None = None  # why there are no lines, or why they may be the wrong ones

    @property
    def text(self) -> str:
        return self.lines[self.line - self.first_line] if self.lines else ""


class SourceRead(Struct, frozen=True):
    source: int
    excerpt: Excerpt


class Notice(Struct, frozen=True):
    """A sentence for the user, shown once."""

    text: str


class Reset(Struct, frozen=True):
    at: float


Event = (
    Tick
    | Connected
    | Heard
    | Disconnected
    | ThreadReading
    | OutsideStacks
    | ProcessReading
    | SourceRead
    | Notice
    | Reset
)

"""All that the model is ever told. Times are milliseconds on looptop's monotonic clock.

`source` numbers a connection to an agent. Unlike a PID, it is never reused.
Recordings store these as they are, so a field may be added with a default, but never renamed or removed.
"""

from typing import Annotated

from msgspec import Meta, Struct

from looptop.wire.messages import Count, Frame, Hello, Message, Ms


class _Event(Struct, frozen=True, tag_field="event", omit_defaults=True):
    pass


class Tick(_Event, frozen=True, tag="tick"):
    """Everything that agents had sent by this time has been read, so what is missing is silence."""

    at: Ms


class Connected(_Event, frozen=True, tag="connected"):
    source: int
    at: Ms
    pid: Count
    hello: Hello


class Heard(_Event, frozen=True, tag="heard"):
    source: int
    at: Ms
    message: Message


class Disconnected(_Event, frozen=True, tag="disconnected"):
    source: int
    at: Ms


class ThreadReading(_Event, frozen=True, tag="thread"):
    """What the kernel says of a loop's thread between two looks. All fields add up over time."""

    source: int
    loop: int
    since: Ms
    at: Ms
    cpu: Ms = 0
    others_cpu: Ms = 0
    stopped: Ms = 0
    runnable: Ms = 0  # seen ready to run, but not running
    run_delay: Ms = 0  # the kernel's own count of that, credited only once the thread runs
    agent_runnable: Ms = 0
    agent_run_delay: Ms = 0
    unseen: Ms = 0  # looptop did not get to look either


class OutsideThread(Struct, frozen=True):
    ident: int
    name: str
    owns_gil: bool
    stack: tuple[Frame, ...]


class OutsideStacks(_Event, frozen=True, tag="stacks"):
    """Stacks read from outside the process, at some moment between `since` and `at`."""

    source: int
    since: Ms
    at: Ms
    threads: tuple[OutsideThread, ...]


class ProcessReading(_Event, frozen=True, tag="process"):
    source: int
    at: Ms
    cpu: Annotated[float, Meta(ge=0, le=1e9)] | None  # 1 is a whole core
    rss_bytes: Count | None
    threads: Count | None
    connections: Count | None


class Excerpt(Struct, frozen=True):
    """The source around a line."""

    file: str
    line: Count
    first_line: Count = 1
    lines: tuple[str, ...] = ()
    imports: frozenset[str] = frozenset()
    problem: str | None = None  # why there are no lines, or why they may be the wrong ones

    def __post_init__(self) -> None:
        if self.lines and not 0 <= self.line - self.first_line < len(self.lines):
            raise ValueError("the line is not in its excerpt")

    @property
    def text(self) -> str:
        return self.lines[self.line - self.first_line] if self.lines else ""


class SourceRead(_Event, frozen=True, tag="source"):
    source: int
    excerpt: Excerpt


class Requests(_Event, frozen=True, tag="requests"):
    """What became of the load on the demo server since the last such event. Each is when it was due, and its wait."""

    at: Ms
    rate: Count
    answered: tuple[tuple[Ms, Ms], ...] = ()
    failed: tuple[tuple[Ms, Ms], ...] = ()
    waiting: Count = 0
    longest_wait: Ms = 0


class RunCutShort(_Event, frozen=True, tag="run_cut_short"):
    """looptop gave up on a run, so its agent will not tell of its end."""

    source: int
    at: Ms
    loop_id: str
    scenario: str
    reason: str


class Notice(_Event, frozen=True, tag="notice"):
    """A sentence for the user, shown once."""

    text: str


class Reset(_Event, frozen=True, tag="reset"):
    at: Ms


class Finished(_Event, frozen=True, tag="finished"):
    """Watching stopped here, so what is still open is judged."""

    at: Ms


Event = (
    Tick
    | Connected
    | Heard
    | Disconnected
    | ThreadReading
    | OutsideStacks
    | ProcessReading
    | SourceRead
    | Requests
    | RunCutShort
    | Notice
    | Reset
    | Finished
)

"""All that the model is ever told. Times are milliseconds on looptop's monotonic clock.

`source` numbers a connection to an agent. Unlike a PID, it is never reused.
Recordings store these as they are, so a field may be added with a default, but never renamed or removed.
"""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from looptop.model.code.excerpt import Excerpt
from looptop.wire.messages import Count, Frame, Hello, Message, Ms, Stack, Words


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
    """What the kernel says of a loop's thread between two readings."""

    DURATIONS: ClassVar = (
        *("cpu", "others_cpu", "stopped", "runnable", "run_delay"),
        *("agent_runnable", "agent_run_delay", "unseen", "in_call"),
    )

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
    unseen: Ms = 0  # looptop did not run either
    in_call: Ms = 0  # asleep in a system call that is neither the loop's poll nor a wait for a lock, such as the GIL

    def joined_with(self, later: "ThreadReading") -> "ThreadReading":
        sums = {name: getattr(self, name) + getattr(later, name) for name in self.DURATIONS}
        return replace(later, since=min(self.since, later.since), **sums)


class RivalsReading(_Event, frozen=True, tag="rivals"):
    """Who had the CPUs that a process may use. It is read only while one of its loops has to wait for them."""

    source: int
    since: Ms
    at: Ms
    cores: Annotated[float, Meta(gt=0, le=1e6)]  # that it may run on, or its quota if that is less
    own_cpu: Ms
    children_cpu: Ms  # of all the processes below it
    throttled: Ms  # its cgroup had used up its quota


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
    # In bytes, of the cgroup that has the least room left.
    memory_limit: Count | None = None
    memory_room: Count | None = None


class Exited(_Event, frozen=True, tag="exited"):
    """A process has gone. With neither a status nor a signal, how is not known."""

    pid: Count
    at: Ms
    status: Annotated[int, Meta(ge=0, le=255)] | None = None
    signal: Words | None = None


class LoopStuck(_Event, frozen=True, tag="stuck"):
    """A Python loop, seen from outside, that has been too stuck to let its agent start since it was asked to."""

    source: int
    pid: Count
    loop: Count
    since: Ms
    at: Ms
    thread: str
    runtime: str
    ident: int
    stdlib: str
    stack: Stack
    cpu: Ms | None
    run_delay: Ms = 0  # its wait for a CPU


class LoopFreed(_Event, frozen=True, tag="freed"):
    """That loop has moved on."""

    source: int
    loop: Count
    since: Ms
    at: Ms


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


class Unreached(_Event, frozen=True, tag="unreached"):
    """A process that should be watched, and is not. That holds until it connects."""

    pid: Count
    reason: str  # follows "because"


class Notice(_Event, frozen=True, tag="notice"):
    """A sentence for the user, shown once."""

    text: str


class Failed(_Event, frozen=True, tag="failed"):
    """A part of looptop has stopped, so the figures can no longer be trusted."""

    text: str


class Reset(_Event, frozen=True, tag="reset"):
    at: Ms


class Finished(_Event, frozen=True, tag="finished"):
    """Watching stopped here, so what is still open is judged."""

    at: Ms


# What looptop saw of one process for itself.
_Reading = ThreadReading | RivalsReading | ProcessReading
Observation = _Reading | OutsideStacks | LoopStuck | LoopFreed | SourceRead | RunCutShort
_Trouble = Unreached | Notice | Failed
Event = Tick | Connected | Heard | Disconnected | Exited | Observation | Requests | _Trouble | Reset | Finished

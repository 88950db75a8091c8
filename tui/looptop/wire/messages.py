"""What agents and readers say to each other. docs/protocol.md describes each field.

Times are milliseconds on the agent's monotonic clock, and every such field is named `at` or `since`.
An agent is not trusted, so every number and every text is bounded here.
"""

from typing import Annotated

from msgspec import Meta, Struct

PROTOCOL = 1

Ms = Annotated[float, Meta(ge=0, le=1e13)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Words = Annotated[str, Meta(max_length=4096)]


class Frame(Struct, frozen=True, array_like=True):
    file: Words
    line: Count
    function: Words


Stack = Annotated[tuple[Frame, ...], Meta(max_length=256)]


class _Message(Struct, frozen=True, tag_field="type", omit_defaults=True):
    pass


class Hello(_Message, frozen=True, tag="hello"):
    protocol: int
    pid: Annotated[int, Meta(ge=1, lt=2**28)]
    at: Ms
    language: Words
    version: Words = ""
    interval: Annotated[float, Meta(ge=1, le=1000)] = 10
    agent_thread: Count | None = None
    agent_root: Words = ""
    runtime_root: Words = ""
    scenarios: tuple[Words, ...] = ()


class Loop(_Message, frozen=True, tag="loop"):
    loop: Count
    since: Ms
    thread: Words
    runtime: Words
    ident: int | None = None
    base: Frame | None = None
    depth: Count = 0


class Beats(_Message, frozen=True, tag="beats"):
    loop: Count
    since: Ms
    beats: tuple[tuple[Ms, Ms | None], ...]  # the time since the previous beat, and the idle part of it
    running: bool = True


class Holder(Struct, frozen=True):
    thread: Words
    stack: Stack


class Sample(_Message, frozen=True, tag="sample"):
    loop: Count
    since: Ms
    at: Ms
    late: Ms = 0
    cpu: Ms | None = None
    others_cpu: Ms | None = None
    gc: Ms = 0
    stack: Stack | None = None  # None: as in the previous sample
    callback: Count | None = None
    task: Words | None = None
    holder: Holder | None = None
    final: bool = False
    call: Words | None = None
    drain: Count | None = None
    unanswered: bool = False


class Collecting(_Message, frozen=True, tag="collecting"):
    at: Ms
    done: bool


class Collected(_Message, frozen=True, tag="collected"):
    loop: Count
    since: Ms
    at: Ms
    gc: Ms


class Pool(Struct, frozen=True):
    name: Words
    busy: Count | None
    size: Count | None
    queued: Count | None
    waiting: Ms


class Collections(Struct, frozen=True):
    count: Count
    total: Ms
    longest: Ms


class Heap(Struct, frozen=True):
    used: Count
    limit: Count


class Counters(_Message, frozen=True, tag="counters"):
    loop: Count
    at: Ms
    tasks: Count | None = None
    pools: Annotated[tuple[Pool, ...], Meta(max_length=8)] = ()
    gc: Collections | None = None
    heap: Heap | None = None
    handles: Count | None = None


class SyncIo(_Message, frozen=True, tag="sync_io"):
    loop: Count
    call: Words
    stack: Stack
    count: Count


class RunStarted(_Message, frozen=True, tag="run_started"):
    loop: Count
    at: Ms
    scenario: Words
    parameters: Annotated[dict[Words, int | float], Meta(max_length=32)] = {}


class RunEnded(_Message, frozen=True, tag="run_ended"):
    loop: Count
    since: Ms
    at: Ms
    scenario: Words
    result: Words | None = None
    error: Words | None = None
    output: tuple[Words, ...] = ()
    abandoned: bool = False  # it is over its time, and may still be running


class Dropped(_Message, frozen=True, tag="dropped"):
    count: Count


class SetThreshold(_Message, frozen=True, tag="threshold"):
    ms: float


class RunScenario(_Message, frozen=True, tag="run"):
    scenario: str
    parameters: dict[str, float] = {}


Message = Hello | Loop | Beats | Sample | Collecting | Collected | Counters | SyncIo | RunStarted | RunEnded | Dropped
Command = SetThreshold | RunScenario

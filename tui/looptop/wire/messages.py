"""What agents and readers say to each other. docs/protocol.md has the rules of the socket.

Times are milliseconds on the agent's monotonic clock, and every such field is named `at` or `since`.
An agent is not trusted, so every number and every text is bounded here.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

PROTOCOL = 1
HEARTBEAT_MS = 10
FEATURES = ("profile", "routes", "waits")
TIME = "time"  # a part of `routes` that can be unavailable by itself
AGENT = "agent"  # stands for a feature in Unavailable: any other part of the agent, such as stack samples or counters
BATCH_MS = 100  # an agent whose loop runs says something at least this often

Ms = Annotated[float, Meta(ge=0, le=1e13)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Words = Annotated[str, Meta(max_length=4096)]


class Frame(Struct, frozen=True, array_like=True):
    file: Words
    line: Count
    function: Words
    column: Count = 0  # given only far along a line, as in minified code


Stack = Annotated[tuple[Frame, ...], Meta(max_length=256)]
Level = Literal["off", "auto", "full"]
Times = tuple[tuple[Ms, Annotated[int, Meta(ge=1, le=10**9)]], ...]  # each with how many requests took that long


class _Message(Struct, frozen=True, tag_field="type", omit_defaults=True):
    pass


class Hello(_Message, frozen=True, tag="hello"):
    protocol: int
    pid: Annotated[int, Meta(ge=1, lt=2**28)]
    at: Ms
    language: Words
    version: Words = ""
    interval: Annotated[float, Meta(ge=1, le=1000)] = HEARTBEAT_MS
    agent_thread: Count | None = None
    agent_root: Words = ""  # the two roots tell the agent's and the runtime's files from the rest
    runtime_root: Words = ""
    scenarios: tuple[Words, ...] = ()  # those that may be run
    features: tuple[Words, ...] = ()  # of FEATURES
    name: Words = ""  # of the app or the worker, where the process has one
    folder: Words = ""  # the working folder as the agent started
    traces_sync_io: bool | None = None  # None from an agent that does not say


class Loop(_Message, frozen=True, tag="loop"):
    """Introduces a loop that began at `since`, or says that its role has changed."""

    loop: Count
    since: Ms
    thread: Words
    runtime: Words
    ident: int | None = None
    base: Frame | None = None  # the frame that runs the loop, `depth` frames from the outermost
    depth: Count = 0
    role: Literal["main", "worker"] = "main"
    adopted: bool = False  # it was running before the agent came


class Beats(_Message, frozen=True, tag="beats"):
    """A beat's lag is its gap less the hello's `interval`. With no beats, it says that the loop starts at `since`."""

    loop: Count
    since: Ms
    beats: tuple[tuple[Ms, Ms | None], ...]  # the time since the previous beat, and the idle part of it
    running: bool = True  # False if the loop stopped after the last beat
    quiet: Annotated[float, Meta(ge=0, le=10_000)] = 0  # its agent's next batch may come this much later than usual


class Dozed(_Message, frozen=True, tag="dozed"):
    """The loop was idle for this span, and took no heartbeat. Its next beat or doze counts from `at`."""

    loop: Count
    since: Ms
    at: Ms
    quiet: Annotated[float, Meta(ge=0, le=10_000)] = 0  # its agent may now be silent for this long; 0 as it wakes


class Holder(Struct, frozen=True):
    thread: Words
    stack: Stack


class Sample(_Message, frozen=True, tag="sample"):
    """A look at a late loop, whose last beat was at `since`. Its clocks count from then."""

    loop: Count
    since: Ms
    at: Ms
    late: Ms = 0  # how long the sample itself was held up
    cpu: Ms | None = None
    others_cpu: Ms | None = None
    gc: Ms = 0
    stack: Stack | None = None  # None: as in the previous sample
    callback: Count | None = None  # it changes when the running callback does
    task: Words | None = None
    holder: Holder | None = None  # the busiest other thread
    final: bool = False  # it came with the late beat, and has no stack
    call: Words | None = None  # the native call that the stack was taken in, so the stack holds however late it is
    drain: Count | None = None  # set inside a nextTick or promise job; it changes once those queues have run empty
    unanswered: bool = False  # the loop was in native code, so there is no stack
    entering: bool = False  # the innermost function had only just been called, so the time before was its caller's
    loading: bool = False  # the runtime was loading a built-in of its own
    run_delay: Ms = 0  # the kernel's count of the thread's wait for a CPU
    route: Words | None = None  # of the open request that the running code belongs to


class Collecting(_Message, frozen=True, tag="collecting"):
    """A full garbage collection starts or ends."""

    at: Ms
    done: bool


class Collected(_Message, frozen=True, tag="collected"):
    """Told afterwards: collections took `gc` of this span."""

    loop: Count
    since: Ms
    at: Ms
    gc: Ms


class Pool(Struct, frozen=True):
    name: Words
    busy: Count | None
    size: Count | None
    queued: Count | None
    waiting: Ms  # the time for which its queue has not been empty
    kind: Literal["thread", "process"] = "thread"
    running: Annotated[tuple[Stack, ...], Meta(max_length=8)] = ()  # some of its threads' stacks, while jobs queue


class Collections(Struct, frozen=True):
    count: Count
    total: Ms
    longest: Ms


class Heap(Struct, frozen=True):
    """In bytes."""

    used: Count
    limit: Count
    old_limit: Count | None = None  # that of the old generation, if it was set. What stays in the heap is kept there.
    live: Count | None = None  # what the last full collection left


class Counters(_Message, frozen=True, tag="counters"):
    loop: Count
    at: Ms
    tasks: Count | None = None
    pools: Annotated[tuple[Pool, ...], Meta(max_length=8)] = ()
    gc: Collections | None = None
    heap: Heap | None = None
    handles: Count | None = None


class SyncIo(_Message, frozen=True, tag="sync_io"):
    """Synchronous calls since the last such message."""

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
    speed: Count | None = None  # of the machine, in steps of a fixed computation a millisecond


class Dropped(_Message, frozen=True, tag="dropped"):
    """This reader missed that many messages."""

    count: Count


class ProfileStack(Struct, frozen=True, array_like=True):
    frames: Annotated[tuple[Count, ...], Meta(max_length=256)]  # indexes into Profile.frames; none if unattributed
    ms: Ms  # the busy time that its samples stand for
    route: Words | None = None


class Profile(_Message, frozen=True, tag="profile"):
    """Where the loop's busy time went in this span. The stacks' times add up to all of it."""

    loop: Count
    since: Ms
    at: Ms
    samples: Count
    frames: tuple[Frame, ...]
    stacks: tuple[ProfileStack, ...]
    turns: Count | None = None  # of the loop
    events: Count | None = None  # of I/O, which those turns handled
    queued_by: Stack = ()  # of a call that asked for the next turn, where the loop does little else
    followed: Share | None = None  # of the sampled requests, those that could be given a route. None: as in Routes.

    def __post_init__(self) -> None:
        if any(max(each.frames, default=-1) >= len(self.frames) for each in self.stacks):
            raise ValueError("a stack names a frame that is not listed")


class Part(Struct, frozen=True, omit_defaults=True):
    """Something that requests spend time on."""

    kind: Literal["running", "delayed", "await", "thread", "unknown"]
    on: Words = ""  # as in WaitGroup, or the type of a Node.js resource
    category: Literal["lock", "sleep", "stream", "other"] = "other"
    stack: Stack = ()  # the app's own lines, and the frames where the innermost enters and leaves each library
    shared: bool = False  # the request got further meanwhile, at another wait


class Spent(Struct, frozen=True, array_like=True):
    latency: Ms  # of the requests that it was seen in
    part: Count  # an index into Routes.parts
    ms: Ms
    cpu: Ms = 0  # that a thread used in it


class Step(Struct, frozen=True, array_like=True):
    """One part of one traced request."""

    part: Count
    times: Count  # how often the app's innermost line awaited it; 0 if too many were pending at once to count
    alone: Ms  # the time in which the request waited for nothing else
    # For each frame: how many of its awaits ran alone, with no other pending.
    in_a_row: Annotated[tuple[Count, ...], Meta(max_length=256)]


class Trace(Struct, frozen=True, omit_defaults=True):
    ms: Ms
    steps: Annotated[tuple[Step, ...], Meta(max_length=256)]
    whole: bool = True  # if not, it was cut short after `ms`


class RouteCounts(Struct, frozen=True, omit_defaults=True):
    route: Words
    requests: Count = 0  # that ended in the span, answered or not
    in_flight: Count = 0  # at its end
    latencies: Times = ()  # of those answered
    failed: Count | None = None  # of `requests`. None: the agent does not report outcomes.
    abandoned: Count | None = None  # of `requests`: the client left before an answer began
    failed_after: Times = ()  # those that were answered are in `latencies` too
    abandoned_after: Times = ()  # without the polls that Socket.IO held, whose clients may leave at any time
    untimed_ok_after: Times = ()  # ok, but with no latency: the client left during the answer, or the start was missed
    spent: tuple[Spent, ...] = ()  # by answered requests
    traces: Annotated[tuple[Trace, ...], Meta(max_length=256)] = ()


class Routes(_Message, frozen=True, tag="routes"):
    loop: Count
    since: Ms
    at: Ms
    routes: Annotated[tuple[RouteCounts, ...], Meta(max_length=256)]
    estimated: bool = False  # the counts are scaled up from a sample of the requests
    followed: Share = 1  # of the span's requests; only followed requests have a route in the profile
    first_ended: Ms | None = None  # how long before `at` the first request that the agent saw on this loop ended
    parts: Annotated[tuple[Part, ...], Meta(max_length=256)] = ()
    # `spent` is from looks at random moments, each of which stands for this long. None: it is that of `traces`.
    look_every: Annotated[float, Meta(ge=0.01, le=1e13)] | None = None

    def __post_init__(self) -> None:
        for counts in self.routes:
            steps = (step for trace in counts.traces for step in trace.steps)
            if max([*(each.part for each in counts.spent), *(step.part for step in steps), -1]) >= len(self.parts):
                raise ValueError("a route names a part that is not listed")


class RouteRequests(Struct, frozen=True, array_like=True):
    route: Words
    requests: Count


class Delayed(_Message, frozen=True, tag="delayed"):
    """The requests that were in flight between two beats, or arrived then. The one that blocked is among them."""

    loop: Count
    since: Ms
    at: Ms
    routes: Annotated[tuple[RouteRequests, ...], Meta(max_length=256)]
    # Those of `routes` that no earlier stall delayed, without the one that blocked. None: the agent does not tell.
    first: Annotated[tuple[RouteRequests, ...], Meta(max_length=256)] | None = None


class WaitHolder(Struct, frozen=True, omit_defaults=True):
    stack: Stack
    count: Count = 1
    route: Words | None = None
    held: Ms | None = None  # the longest that any of them has held its place
    request_ended: bool = False  # the request that took the place has ended, and did not give it back


class WaitGroup(Struct, frozen=True, omit_defaults=True):
    """Those that wait at one line, for one kind of thing. The stacks and the name are those of the longest waiter.

    For a queue or a buffer, `stack` is the line that feeds it. For dead tasks it is the traceback, and `on` is the
    exception's type.
    """

    kind: Literal["task", "request", "timer", "handle", "listener", "queue", "buffer", "dead", "thread"]
    on: Words  # the agent's name for it, which the model may reword: Lock, Queue.get, asyncpg pool, Timeout
    count: Count
    longest: Ms  # that any has stood at this wait
    category: Literal["lock", "sleep", "stream", "other"] = "other"  # a lock is also a semaphore or a connection pool
    at_least: bool = False  # the longest was already waiting when the agent first looked
    stack: Stack = ()  # the await chain
    made: Stack = ()
    awaited_by: Stack = ()
    task: Words | None = None
    routes: Annotated[tuple[RouteRequests, ...], Meta(max_length=32)] = ()  # that of the longest first
    connected: Count = 0  # how many serve a connection that is still open
    due: Ms | None = None  # the time until the oldest ends by itself, as a sleep or a timer that fires once does
    unanswered: Ms | None = None  # the longest that a request with no answer begun has stood here
    unanswered_by: Annotated[tuple[tuple[Words | None, Ms], ...], Meta(max_length=32)] = ()  # the same, for each route
    passed: Ms | None = None  # the time since a request that was seen at this line ended ok
    watched: bool = False  # the agent has looked closely enough that requests which pass this line would be seen
    in_thread: bool = False  # `stack` begins with that of the thread which the request awaits
    unchanged: Ms | None = None  # of a lock: how long it has had waiters, and not changed hands
    holders: Annotated[tuple[WaitHolder, ...], Meta(max_length=16)] | None = None  # None: unknown. Empty: nobody.
    paired: bool = False  # the function that waits for the lock releases it itself, and leaves that to nothing else
    cycle: Count | None = None  # groups that wait for one another in a cycle share a number
    keeps_alive: bool = False  # it keeps a Node.js process from exiting
    size: Count | None = None  # the items of the fullest queue, or the bytes of the fullest buffer
    port: Count | None = None  # of a socket's peer
    # What has ended while this went on: its server's listening, its own cancellation, or the main thread.
    outlived: Literal["server", "cancellation", "main"] | None = None
    outlived_by: Ms = 0


class Waits(_Message, frozen=True, tag="waits"):
    """A census. It replaces the one before, and may come after its loop has stopped."""

    loop: Count
    at: Ms
    groups: Annotated[tuple[WaitGroup, ...], Meta(max_length=200)]
    omitted: Count = 0  # waiters in the smaller and younger groups that did not fit
    listening: bool | None = None  # the process still accepts connections. Told only beside a group that `outlived`.


class Unavailable(_Message, frozen=True, tag="unavailable"):
    """A feature cannot be measured on this loop. Its next message says that it can again, unless it `failed`."""

    loop: Count
    feature: Words  # one of FEATURES, TIME or AGENT
    reason: Words  # follows "because", and ends with the next step
    failed: bool = False  # the agent's own code failed, so the feature's figures may be partial for the rest of the run


class Flushed(_Message, frozen=True, tag="flushed"):
    """The reply to Flush. It ends a reader's wait, and is neither told to the model nor recorded."""


class DetailSet(_Message, frozen=True, tag="detail"):
    """The reply to SetDetail: what the agent now does, for all its readers together."""

    level: Level


class SetDetail(_Message, frozen=True, tag="detail"):
    level: Level
    wanted: tuple[str, ...] = ()  # the features that are on screen now
    stuck: float | None = None  # how many milliseconds of waiting count as stuck
    roots: tuple[str, ...] = ()  # folders of the app's own code
    doze: bool = False  # idle loops may doze
    unhurried: bool = False  # nobody watches a screen, so beats that are on time may come in larger batches


class SetThreshold(_Message, frozen=True, tag="threshold"):
    ms: float


class Flush(_Message, frozen=True, tag="flush"):
    """Asks for the route counts and the profile that the agent has not sent yet."""


class RunScenario(_Message, frozen=True, tag="run"):
    scenario: str
    parameters: dict[str, float] = {}


DetailMessage = Profile | Routes | Delayed | Waits | Unavailable
LoopMessage = Beats | Dozed | Sample | Collected | Counters | SyncIo | RunStarted | RunEnded | DetailMessage
Message = Hello | Loop | Collecting | Dropped | DetailSet | LoopMessage
Command = SetThreshold | SetDetail | Flush | RunScenario

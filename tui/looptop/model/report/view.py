"""The report. It is also the JSON that users script against, so fields may be added, but never changed or removed.

Times are milliseconds unless a name ends in `_s`. None is a figure that was not measured, and an estimate says that it
is one. A saved report is not trusted, so numbers are bounded here. A field that some release lacked has a default.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct, field

from looptop.model.cause import Cause, Shortage
from looptop.model.code.excerpt import Excerpt
from looptop.model.code.frames import Frame, Stack
from looptop.model.exits import Exit
from looptop.model.history import History
from looptop.model.profile.view import Path, Profile, merge_profiles
from looptop.model.routes.time.split import Part
from looptop.model.routes.view import Outcomes
from looptop.model.snapshot import Snapshot, joint_profile
from looptop.model.stalls.view import Certainty, StackTime, site_in_words
from looptop.model.unmeasured import OFF, Unmeasured, sentences
from looptop.wire.messages import HEARTBEAT_MS, Count, Ms

FORMAT = 1

Seconds = Annotated[float, Meta(ge=-1e13, le=1e13)]
Share = Annotated[float, Meta(ge=0, le=2)]
Change = Annotated[float, Meta(ge=-1e30, le=1e30)]
Span = tuple[Seconds, Seconds]  # from the start of the run


class Percentiles(Struct, frozen=True):
    p50: Ms | None = None
    p90: Ms | None = None
    p99: Ms | None = None
    max: Ms | None = None


class Heartbeats(Struct, frozen=True):
    seen: Count = 0
    expected: Count = 0


class LineTime(Struct, frozen=True):
    site: Frame
    duration_ms: Ms


class DelayEntry(Struct, frozen=True):
    route: str
    requests: Count


class StallEntry(Struct, frozen=True, kw_only=True):
    """Its attributes have the names of `Stall`'s, so that the same words describe either."""

    start_s: Seconds = 0
    duration: Ms = field(name="duration_ms")
    cpu: Ms | None = field(name="cpu_ms", default=None)
    cpu_wait: Ms | None = field(name="cpu_wait_ms", default=None)  # ready to run, but given no CPU
    ended: bool = True
    cause: Cause = Cause.UNKNOWN
    certainty: Certainty = "live"
    site: Frame | None = None
    stack: Stack = ()
    split: tuple[LineTime, ...] = ()
    task: str | None = None
    call: str | None = None
    phase: str | None = None
    holder: str | None = field(name="gil_holder", default=None)
    shortage: Shortage | None = None
    startup: bool = False
    in_worker: bool = False
    route: str | None = None
    entry: Frame | None = None  # the outermost function of the user's own in its task or callback
    delayed: tuple[DelayEntry, ...] | None = None
    evidence: str = ""
    advice: str = ""

    @property
    def is_expected(self) -> bool:
        return self.startup or self.in_worker

    @property
    def where(self) -> str:
        return site_in_words(self.site, self.certainty)


class CallerEntry(Struct, frozen=True):
    site: Frame
    count: Count
    blocked_ms: Ms


class SiteEntry(Struct, frozen=True, kw_only=True):
    """The stalls at one line, or those of one cause that have no line."""

    site: Frame | None = None
    cause: Cause
    count: Annotated[int, Meta(ge=1, le=2**63 - 1)]
    blocked_ms: Ms
    worst_ms: Ms
    stretched: Count = 0  # how many were stalls only by their wait for a CPU
    startup: bool = False
    rest: bool = False  # it adds up the cheap lines that are no longer told apart
    route: str | None = None  # the one that caused most of it
    entry: Frame | None = None  # likewise
    callers: tuple[CallerEntry, ...] = ()
    worst: StallEntry = StallEntry(duration=0)

    @property
    def is_starved(self) -> bool:
        return self.cause is Cause.STARVED or self.stretched == self.count

    @property
    def is_fault(self) -> bool:
        """False for start-up, for worker threads, and for stalls that say nothing about the app's code."""
        is_apps = self.site is not None or self.cause not in (Cause.SUSPENDED, Cause.UNKNOWN)
        return is_apps and not self.is_starved and not self.worst.is_expected


class HotLine(Struct, frozen=True):
    site: Frame
    share: Share
    route: str | None = None


class ProfileEntry(Struct, frozen=True):
    """All of it is estimated from samples."""

    samples: Count
    sampled_ms: Ms
    busy_ms: Ms
    unattributed: Share
    lines: tuple[HotLine, ...]


class LatencyEntry(Struct, frozen=True):
    p50: Ms | None = None
    p99: Ms | None = None
    max: Ms | None = None
    mean: Ms | None = None


class RouteEntry(Struct, frozen=True):
    route: str
    requests: Count = 0
    estimated: bool = False  # the counts were scaled up from a sample
    per_second: Ms | None = None
    outcomes: Outcomes | None = None
    in_flight: Count = 0
    busy_ms: Ms | None = None
    stall_count: Count = 0
    blocked_ms: Ms = 0
    delayed: Count = 0
    latency_ms: LatencyEntry = LatencyEntry()
    latencies: dict[Ms, Annotated[int, Meta(ge=1, le=10**15)]] = {}  # how many answers took each time
    latencies_estimated: bool = False  # they were worked out from an older report's percentiles
    time: tuple[Part, ...] | None = None  # they add up to the mean latency, and are estimates
    tail: tuple[Part, ...] | None = None  # the same, for the slowest twentieth of its requests
    kernel_wait_at_most_ms: Ms | None = None  # a bound on what its latencies leave out, where stalls delayed it

    @property
    def thread_cpu_ms(self) -> float:
        return sum(part.cpu_ms or 0 for part in self.time or ()) * sum(self.latencies.values())


class HolderEntry(Struct, frozen=True):
    site: Frame
    count: Count
    route: str | None
    held_ms: Ms | None
    request_ended: bool  # and it did not give back what it holds


class WaitEntry(Struct, frozen=True):
    site: Frame | None
    kind: str
    on: str
    count: Count
    longest_ms: Ms
    at_least: bool = False
    stuck: bool = False
    leak: bool = False
    trouble: str | None = None  # the rule of its finding
    routes: tuple[str, ...] = ()
    holders: Stack | None = None
    stack: Stack = ()
    made_at: Frame | None = None
    delegates: bool = False  # it waits for other tasks
    held_by: tuple[HolderEntry, ...] | None = None  # `holders`, with all that is known of each
    size: Count | None = None  # of the fullest: a queue's items, or a buffer's bytes
    growth_per_s: Change | None = None  # of `size` if it has one, and otherwise of `count`
    port: Count | None = None  # of the peer, if all its sockets have the same
    keeps_alive: bool = False  # it keeps the process from exiting
    piles_up: bool = False  # `size` kept growing, whether or not it is large enough for a backlog yet


class Counts(Struct, frozen=True):
    """At the last reading."""

    tasks: Count | None = None
    handles: Count | None = None
    connections: Count | None = None
    heap_bytes: Count | None = None
    rss_bytes: Count | None = None


class MemoryEntry(Struct, frozen=True):
    """Of the resident set. Where that could not be read, of the JavaScript heap."""

    bytes: Count  # at the last reading
    peak_bytes: Count | None
    bytes_per_s: Change | None  # over `span_s`, which is the last minute at most
    span_s: Ms
    processes: Count = 1  # that are added up in it


class PoolEntry(Struct, frozen=True):
    name: str
    size: Count | None
    busy: Count | None
    queued: Count | None
    longest_wait_ms: Ms


class GcEntry(Struct, frozen=True):
    count: Count
    total_ms: Ms
    longest_ms: Ms


class SyncIoEntry(Struct, frozen=True):
    call: str
    site: Frame
    count: Count


class FindingEntry(Struct, frozen=True):
    rule: str
    text: str
    site: Frame | None = None
    route: str | None = None
    subject: str | None = None  # tells apart a rule's findings at one site, or at none
    open: bool = False  # its trouble went on at the end

    @property
    def is_about_route(self) -> bool:
        """Whether the route is its subject. Two such findings are the same even if their sites differ."""
        return self.route is not None and self.subject == self.route


class MergedFinding(FindingEntry, frozen=True):
    """Its text is that of the first of its processes."""

    pids: tuple[int, ...] = ()


class LoopEntry(Struct, frozen=True, kw_only=True):
    id: str = ""
    pid: int = 0
    runtime: str
    thread: str = "main"
    role: str = "main"
    name: str | None = None
    folder: str | None = None
    span_s: Span | None = None  # in which it was watched
    watched_s: Ms | None = None  # for how much of that span it ran
    ended: bool = False  # it stopped before the watch did
    events_dropped: Count = 0
    lag_ms: Percentiles = Percentiles()
    elu: Share | None = None
    cpu: Ms | None = None  # of its whole process, in cores
    cpu_wait_ms: Ms | None = None  # ready to run, but given no CPU. Waits of under a few milliseconds are missed.
    heartbeats: Heartbeats = Heartbeats()
    counts: Counts = Counts()
    memory: MemoryEntry | None = None  # of its whole process
    pools: tuple[PoolEntry, ...] | None = None
    gc: GcEntry | None = None
    traces_sync_io: bool | None = None
    sync_io: tuple[SyncIoEntry, ...] = ()
    stall_count: Count = 0
    blocked_ms: Ms = 0
    stalls: tuple[StallEntry, ...] = ()
    sites: tuple[SiteEntry, ...] = ()
    profile: ProfileEntry | None = None
    routes_span_s: Span | None = None  # in which its requests were counted
    routes: tuple[RouteEntry, ...] | None = None
    waits: tuple[WaitEntry, ...] | None = None
    findings: tuple[FindingEntry, ...] = ()

    @property
    def seconds(self) -> float:
        """For which it ran."""
        if self.watched_s is not None:
            return self.watched_s
        # An older report has only its heartbeats. Lag of under one interval lengthens a beat without adding to them.
        usual_lag = min(self.lag_ms.p50 or 0, HEARTBEAT_MS / 2)
        return (self.heartbeats.expected * HEARTBEAT_MS + self.heartbeats.seen * usual_lag) / 1000

    @property
    def on_main_thread(self) -> bool:
        return self.thread in ("MainThread", "main")


class RequestLatency(Struct, frozen=True):
    p50: float
    p99: float
    max: float


class RunRequests(Struct, frozen=True):
    count: Count
    errors: Count
    latency_ms: RequestLatency


class RunEntry(Struct, frozen=True, kw_only=True):
    """A run of a scenario."""

    scenario: str
    parameters: dict[str, int | float] = {}
    total_ms: Ms
    lag_ms: Percentiles
    elu: Share | None
    heartbeats: Heartbeats
    result: str | None = None
    error: str | None = None
    output: tuple[str, ...] = ()
    machine_speed: int | float | None = None
    findings: tuple[FindingEntry, ...] = ()
    stalls: tuple[StallEntry, ...] = ()
    requests: RunRequests | None = None


class State(StrEnum):
    OK = "ok"
    TROUBLE = "trouble"
    UNKNOWN = "unknown"


class Verdict(Struct, frozen=True):
    state: State
    text: str
    rule: str | None = None
    site: Frame | None = None
    route: str | None = None


class Overall(Struct, frozen=True):
    """The times leave out the loops of worker threads."""

    watched_s: Ms = 0  # in which any loop ran
    loop_s: Ms = 0  # added up over the loops, which may have run side by side
    busy_s: Ms | None = None
    cpu_s: Ms | None = None  # of their processes
    cpu_wait_s: Ms | None = None
    requests: Count | None = None
    requests_per_s: Ms | None = None


class Report(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    started_at: str = ""
    verdict: Verdict = Verdict(State.UNKNOWN, "")
    duration_s: Ms
    threshold_ms: Annotated[float, Meta(gt=0, le=1e13)] = 50
    stuck_ms: Ms = 10_000
    # Of all loops together, the omitted ones too.
    overall: Overall = Overall()
    findings: tuple[MergedFinding, ...] = ()  # the gravest first
    routes: tuple[RouteEntry, ...] = ()
    sites: tuple[SiteEntry, ...] = ()
    profile: ProfileEntry | None = None
    waits: tuple[WaitEntry, ...] | None = None
    keeps_alive: tuple[WaitEntry, ...] = ()  # of `waits`, with those at the user's own lines first
    memory: MemoryEntry | None = None  # of the processes that ran last
    exits: tuple[Exit, ...] = ()  # the deaths first
    unmeasured: tuple[Unmeasured, ...] = ()
    loops: tuple[LoopEntry, ...]
    loops_omitted: Count = 0
    runs: tuple[RunEntry, ...] = ()
    notices: tuple[str, ...] = ()

    @property
    def loop_count(self) -> int:
        return len(self.loops) + self.loops_omitted

    def why_unmeasured(self, *features: str) -> list[str]:
        """Sentences for the user. They name processes only where there are others that they do not apply to."""
        found = [each for each in self.unmeasured if each.feature in features]
        return sentences(found, {each.pid for each in found} | {loop.pid for loop in self.loops})

    @property
    def is_detail_off(self) -> bool:
        return any(each.reason == OFF for each in self.unmeasured)

    def excerpt(self, frame: Frame | None) -> Excerpt | None:
        return None

    def stall_stacks(self, loop: LoopEntry) -> tuple[StackTime, ...]:
        """Where its blocked time went. Here, each site's time is given to the stack of its worst stall."""
        stalled = (total for total in loop.sites if total.blocked_ms)
        return tuple(StackTime(t.cause, t.worst.certainty == "after", t.worst.stack, t.blocked_ms) for t in stalled)

    def busy_time(self, loops: Iterable[LoopEntry]) -> Profile:
        """Here, its lines have no callers."""
        profiles = []
        for saved in filter(None, (loop.profile for loop in loops)):
            shares = {Path((line.site,), line.site, line.route): line.share for line in saved.lines}
            shares |= {Path((), None, None): saved.unattributed} if saved.unattributed else {}
            times = {path: share * saved.busy_ms for path, share in shares.items()}
            profiles.append(Profile(saved.sampled_ms, saved.samples, times))
        return merge_profiles(profiles)


class WholeRun(Struct, frozen=True):
    """What a loop's snapshot leaves out, since it costs too much to work out for every frame."""

    since: float
    until: float
    history: History
    stacks: tuple[StackTime, ...]


class FullReport(Report, frozen=True, kw_only=True):
    """Of a live run or a recording. It also has what JSON leaves out: source lines, and what charts are drawn from."""

    snapshot: Snapshot
    whole_runs: dict[str, WholeRun]  # by loop

    def excerpt(self, frame: Frame | None) -> Excerpt | None:
        """A stall keeps its source for longer than its process does."""
        worst = (total.worst for loop in self.snapshot.loops for total in loop.stalls.sites)
        kept = next((stall.excerpt for stall in worst if stall.site == frame and stall.excerpt), None)
        return kept or self.snapshot.excerpt(frame)

    def stall_stacks(self, loop: LoopEntry) -> tuple[StackTime, ...]:
        return self.whole_runs[loop.id].stacks

    def busy_time(self, loops: Iterable[LoopEntry]) -> Profile:
        wanted = {loop.id for loop in loops}
        return joint_profile((loop for loop in self.snapshot.loops if loop.id in wanted), whole_run=True)

"""The model's frozen answers. Each topic's part is in its own view.py."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from looptop.model.code.excerpt import Excerpt, Excerpts
from looptop.model.code.frames import Frame
from looptop.model.exits import Exit
from looptop.model.findings.finding import Finding
from looptop.model.lab.view import Load, Run
from looptop.model.lag.view import Health, LagView
from looptop.model.memory.view import MemoryView
from looptop.model.profile.view import Profile, ProfileView, merge_profiles
from looptop.model.resources.view import ResourcesView
from looptop.model.routes.view import RoutesView
from looptop.model.stalls.sites import rank_sites
from looptop.model.stalls.view import SiteTotal, StallsView
from looptop.model.unmeasured import Unmeasured, sentences
from looptop.model.waits.view import WaitsView

SAME_END_S = 2  # a server takes a moment to stop its workers


class LoopState(StrEnum):
    RUNNING = "running"
    WARMING_UP = "warming up"
    SUSPENDED = "suspended"
    STOPPED = "stopped"  # its process lives, and may run a loop on this thread again
    ENDED = "ended"


class LoopSnapshot(Struct, frozen=True):
    id: str
    source: int
    pid: int
    name: str  # of its app or worker, or nothing
    folder: str
    traces_sync_io: bool | None
    runtime: str
    thread: str
    role: str
    state: LoopState
    health: Health
    taken_at: float
    seen_until: float  # the end of its recent figures
    lag: LagView
    stalls: StallsView
    resources: ResourcesView
    memory: MemoryView | None  # of its process
    profile: ProfileView | None
    routes: RoutesView | None
    waits: WaitsView | None
    unmeasured: dict[str, str]  # why the profile, the routes or the waits cannot be had; see also agent_failures
    excerpts: Excerpts
    runs: tuple[Run, ...]
    findings: tuple[Finding, ...]
    events_dropped: int
    scenarios: tuple[str, ...]

    @property
    def on_main_thread(self) -> bool:
        return self.thread in ("MainThread", "main")

    def excerpt(self, frame: Frame | None) -> Excerpt | None:
        return self.excerpts.get(frame.position) if frame else None

    def has_figures(self, feature: str) -> bool:
        return {"profile": self.profile, "routes": self.routes, "waits": self.waits}.get(feature) is not None

    @property
    def is_at_rest(self) -> bool:
        return self.state in (LoopState.STOPPED, LoopState.ENDED)


def current_of(loops: Sequence[LoopSnapshot]) -> tuple[LoopSnapshot, ...]:
    """Those that run. Once none does, the last ones that did, so that the last picture stays."""
    if running := tuple(loop for loop in loops if not loop.is_at_rest):
        return running
    since = max((loop.seen_until for loop in loops), default=0) - SAME_END_S * 1000
    return tuple(loop for loop in loops if loop.seen_until >= since)


class Snapshot(Struct, frozen=True):
    start: float
    now: float
    threshold: float
    stuck: float  # how long a wait must last to be stuck
    loops: tuple[LoopSnapshot, ...]
    loops_omitted: int
    worst_lag: float | None  # of any loop, and not cleared by a reset
    runs: tuple[Run, ...]  # of all loops, with the requests that each delayed
    notices: tuple[str, ...]
    load: Load | None = None
    failure: str | None = None  # of looptop itself
    agent_failures: tuple[Unmeasured, ...] = ()
    ended_pids: frozenset[int] = frozenset()  # of those loops and failures, the processes that are known to have ended
    exits: tuple[Exit, ...] = ()  # the deaths first
    recent_death: Exit | None = None

    @property
    def loop_count(self) -> int:
        return len(self.loops) + self.loops_omitted

    @property
    def current_loops(self) -> tuple[LoopSnapshot, ...]:
        return current_of(self.loops)

    def excerpt(self, frame: Frame | None) -> Excerpt | None:
        return next(filter(None, (loop.excerpt(frame) for loop in self.loops)), None)

    def unmeasured(self, loops: Sequence[LoopSnapshot] = ()) -> list[Unmeasured]:
        """Of these loops, or else of the whole run. A process has each feature and reason once."""
        limits = (
            Unmeasured(name, loop.pid, why) for loop in loops or self.loops for name, why in loop.unmeasured.items()
        )
        return list(dict.fromkeys([*self._failures(loops), *limits]))

    def why_unmeasured(self, *features: str, loops: Sequence[LoopSnapshot] = ()) -> list[str]:
        """Sentences for the user. They name processes only where there are others that they do not apply to."""
        return self._sentences([each for each in self.unmeasured(loops) if each.feature in features], loops)

    def _failures(self, loops: Sequence[LoopSnapshot]) -> list[Unmeasured]:
        pids, loops = {loop.pid for loop in loops}, loops or self.loops
        return [
            replace(each, partial=any(loop.pid == each.pid and loop.has_figures(each.feature) for loop in loops))
            for each in self.agent_failures
            if each.pid in pids or not pids
        ]

    def _sentences(self, found: list[Unmeasured], loops: Sequence[LoopSnapshot]) -> list[str]:
        return sentences(found, {each.pid for each in found} | {loop.pid for loop in loops or self.loops})

    @property
    def sites(self) -> tuple[SiteTotal, ...]:
        """Of all loops together, ranked."""
        return rank_sites(total for loop in self.loops for total in loop.stalls.sites)


def joint_profile(loops: Iterable[LoopSnapshot], whole_run: bool) -> Profile:
    views = [loop.profile for loop in loops if loop.profile]
    return merge_profiles(piece for each in views for piece in ([each.overall] if whole_run else each.recent))

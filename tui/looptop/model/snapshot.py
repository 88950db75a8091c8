"""The model's frozen answers. Each topic's part is in its own view.py."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from looptop.model.code.excerpt import Excerpt, Excerpts
from looptop.model.code.frames import Frame
from looptop.model.findings.finding import Finding
from looptop.model.lab.view import Load, Run
from looptop.model.lag.view import Health, LagView
from looptop.model.profile.view import Profile, ProfileView, merge_profiles
from looptop.model.resources.view import ResourcesView
from looptop.model.routes.view import RoutesView
from looptop.model.stalls.sites import rank_sites
from looptop.model.stalls.view import SiteTotal, StallsView
from looptop.model.waits.view import WaitsView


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
    runtime: str
    thread: str
    role: str
    state: LoopState
    health: Health
    taken_at: float
    lag: LagView
    stalls: StallsView
    resources: ResourcesView
    profile: ProfileView | None
    routes: RoutesView | None
    waits: WaitsView | None
    unmeasured: dict[str, str]  # why the profile, the routes or the waits cannot be had
    excerpts: Excerpts
    runs: tuple[Run, ...]
    findings: tuple[Finding, ...]
    events_dropped: int
    scenarios: tuple[str, ...]

    @property
    def on_main_thread(self) -> bool:
        return self.thread in ("MainThread", "main")

    def excerpt(self, frame: Frame | None) -> Excerpt | None:
        return self.excerpts.get((frame.file, frame.line)) if frame else None

    @property
    def is_at_rest(self) -> bool:
        return self.state in (LoopState.STOPPED, LoopState.ENDED)


class Snapshot(Struct, frozen=True):
    start: float
    now: float
    threshold: float
    loops: tuple[LoopSnapshot, ...]
    loops_omitted: int
    worst_lag: float | None  # of any loop, and not cleared by a reset
    runs: tuple[Run, ...]  # of all loops, with the requests that each delayed
    notices: tuple[str, ...]
    load: Load | None = None
    failure: str | None = None  # of looptop itself

    @property
    def loop_count(self) -> int:
        return len(self.loops) + self.loops_omitted

    @property
    def current_loops(self) -> tuple[LoopSnapshot, ...]:
        """Those that run. Once none does, all of them, so that the last picture stays."""
        return tuple(loop for loop in self.loops if not loop.is_at_rest) or self.loops

    def excerpt(self, frame: Frame | None) -> Excerpt | None:
        return next(filter(None, (loop.excerpt(frame) for loop in self.loops)), None)

    @property
    def sites(self) -> tuple[SiteTotal, ...]:
        """Of all loops together, ranked."""
        return rank_sites(total for loop in self.loops for total in loop.stalls.sites)


def joint_profile(loops: Iterable[LoopSnapshot], whole_run: bool) -> Profile:
    views = [loop.profile for loop in loops if loop.profile]
    return merge_profiles(piece for each in views for piece in ([each.overall] if whole_run else each.recent))

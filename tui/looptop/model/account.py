"""What reports and metrics need beyond a snapshot. It is too dear to work out for every frame."""

from msgspec import Struct

from looptop.model.history import History
from looptop.model.snapshot import Cause, Place, Snapshot

LAG_BOUNDS_MS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000)


class Totals(Struct, frozen=True):
    """These only ever grow, so a stall is in them once it has ended."""

    seen: int
    expected: int
    busy: float | None
    blocked: float
    lag_sum: float
    lags_up_to: tuple[int, ...]  # for each of LAG_BOUNDS_MS
    stalls: dict[Cause, int]


class StackTime(Struct, frozen=True):
    cause: Cause
    guess: bool
    stack: tuple[Place, ...]  # innermost first
    blocked: float


class WholeRun(Struct, frozen=True):
    history: History
    stacks: tuple[StackTime, ...]


class Report(Struct, frozen=True):
    """All that any kind of report is made from."""

    snapshot: Snapshot
    started_at: float  # seconds of Unix time
    whole_runs: dict[str, WholeRun]  # by loop

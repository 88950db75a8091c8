"""Frozen views of a loop's lag. Times are milliseconds, and None is a figure that could not be measured."""

from enum import StrEnum

from msgspec import Struct

from looptop.model.cause import Shortage

WINDOW_MS = 10_000
SLOT_MS = 100
SLOTS_PER_SECOND = 1000 // SLOT_MS
BINS_PER_DECADE = 12
# From 0.1 ms to 10 s. The first and the last bin also take what lies beyond.
BIN_EDGES_MS = tuple(10 ** (step / BINS_PER_DECADE - 1) for step in range(5 * BINS_PER_DECADE + 1))
LAG_BOUNDS_MS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000)


class Health(StrEnum):
    """From best to worst."""

    OK = "ok"
    SLOW = "slow"
    DEGRADED = "degraded"
    BLOCKED = "blocked"


class Lag(Struct, frozen=True):
    p50: float
    p90: float
    p99: float
    max: float
    bins: tuple[int, ...]  # counts between BIN_EDGES_MS


class Figures(Struct, frozen=True):
    lag: Lag | None
    elu: float | None
    seen: int
    expected: int
    # For how long the loop was watched. `expected` does not give that: a heartbeat that is a little late puts off the
    # next one, and a loop that dozes has none.
    watched: float = 0


class Slot(Struct, frozen=True):
    """One step of the timeline."""

    lag: float  # the most that a heartbeat was overdue
    seen: int
    expected: int


class Timeline(Struct, frozen=True):
    last: int  # the newest slot's number: its time divided by SLOT_MS
    slots: tuple[Slot | None, ...]  # oldest first; None where no loop ran


class Change(Struct, frozen=True):
    """A rise in mean lag. Lag that was caused by waiting for a CPU is left out."""

    before: float
    after: float
    span: float  # how long the growth took, or how long the new level has lasted


class Overload(Struct, frozen=True):
    elu: float
    span: float
    until: float
    cpu_wait: float = 0  # the share of the span in which the loop was ready to run, but given no CPU
    shortage: Shortage = Shortage.HOST  # why it had to wait

    @property
    def since(self) -> float:
        return self.until - self.span


class Trends(Struct, frozen=True):
    """The longest creep, step and overload that were ever seen, and the latest overload."""

    creep: Change | None = None
    step: Change | None = None
    overload: Overload | None = None
    latest_overload: Overload | None = None
    rising_until: float = 0  # when a creep or a step was last seen


class LagView(Struct, frozen=True):
    recent: Figures  # the last WINDOW_MS
    overall: Figures
    elu_now: float | None  # the last second
    timeline: Timeline


class LagTotals(Struct, frozen=True):
    """Counters for metrics. They must never fall, so a stall is added only once it has been judged."""

    seen: int
    expected: int
    busy: float | None
    lag_sum: float
    lags_up_to: tuple[int, ...]  # for each of LAG_BOUNDS_MS, how many beats had at most that lag

"""What reports and metrics need beyond a snapshot. It costs too much to work out for every frame."""

from msgspec import Struct

from looptop.model.history import History
from looptop.model.lag.view import LagTotals
from looptop.model.routes.view import RouteTotals
from looptop.model.snapshot import Snapshot
from looptop.model.stalls.view import StackTime, StallTotals


class Totals(Struct, frozen=True):
    lag: LagTotals
    stalls: StallTotals
    routes: tuple[RouteTotals, ...]


class WholeRun(Struct, frozen=True):
    history: History
    stacks: tuple[StackTime, ...]


class Report(Struct, frozen=True):
    """All that any kind of report is made from."""

    snapshot: Snapshot
    started_at: float  # seconds of Unix time
    whole_runs: dict[str, WholeRun]  # by loop

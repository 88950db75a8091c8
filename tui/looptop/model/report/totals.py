from msgspec import Struct

from looptop.model.lag.view import LagTotals
from looptop.model.routes.view import RouteTotals
from looptop.model.stalls.view import StallTotals


class Totals(Struct, frozen=True):
    """A loop's counters, for metrics. Unlike the report's figures, they never fall as an estimate is corrected."""

    lag: LagTotals
    stalls: StallTotals
    routes: tuple[RouteTotals, ...]

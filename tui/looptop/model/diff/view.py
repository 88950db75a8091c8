"""The answer, as `looptop diff --json` gives it. Fields may be added, but never changed or removed."""

from enum import StrEnum

from msgspec import Struct

from looptop.model.diff.run import Percentiles, Site


class Change(StrEnum):
    """In the order in which they are listed."""

    NEW = "new"
    WORSE = "worse"
    GONE = "gone"
    BETTER = "better"
    SAME = "same"


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    MIXED = "mixed"
    SAME = "same"


class Overall(Struct, frozen=True):
    """Lag and ELU are those of the worst loop."""

    duration_s: float
    lag_ms: Percentiles
    elu: float | None
    blocked_ms_per_s: float
    stalls_per_min: float
    requests_per_s: float | None


class StallFigures(Struct, frozen=True):
    count: int
    mean_ms: float
    blocked_ms_per_s: float


class SiteChange(Struct, frozen=True):
    site: Site | None
    cause: str
    change: Change
    before: StallFigures | None
    after: StallFigures | None


class LineChange(Struct, frozen=True):
    """The figures are shares of one core. None is unknown."""

    site: Site
    change: Change
    before: float | None
    after: float | None


class RouteFigures(Struct, frozen=True):
    requests: int
    p50_ms: float | None
    p99_ms: float | None
    delayed: int


class RouteChange(Struct, frozen=True):
    route: str
    change: Change
    before: RouteFigures | None
    after: RouteFigures | None


class FindingChange(Struct, frozen=True):
    rule: str
    text: str
    site: Site | None
    change: Change


class Diff(Struct, frozen=True):
    verdict: Verdict
    reasons: tuple[str, ...]  # for the verdict
    before: Overall
    after: Overall
    sites: tuple[SiteChange, ...]
    causes: tuple[SiteChange, ...]  # the stalls that have no line
    lines: tuple[LineChange, ...]
    routes: tuple[RouteChange, ...]
    findings: tuple[FindingChange, ...]
    notes: tuple[str, ...]

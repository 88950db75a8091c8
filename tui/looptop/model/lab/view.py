"""Times are milliseconds."""

from msgspec import Struct

from looptop.model.findings.finding import Finding
from looptop.model.lag.view import Figures

# The findings that a run keeps. The others would only repeat what its stalls show.
RULES_OF_RUNS = ("deadlock", "stuck", "task-died", "backlog", "leak", "spin", "overloaded", "n-plus-one")


class RequestFigures(Struct, frozen=True):
    """Each request is timed from when it was due."""

    count: int
    errors: int
    p50: float
    p99: float
    max: float


class Load(Struct, frozen=True):
    at: float
    rate: int  # asked for
    answered_per_s: float | None
    recent: RequestFigures | None  # the last 10 s
    waiting: int
    longest_wait: float


class Run(Struct, frozen=True):
    number: int
    loop_id: str
    scenario: str
    start: float
    total: float
    figures: Figures
    ended: bool
    result: str | None = None
    error: str | None = None
    output: tuple[str, ...] = ()
    parameters: dict[str, float] = {}
    abandoned: bool = False
    requests: RequestFigures | None = None
    speed: float | None = None  # of the machine, if the run depended on it. Only ratios mean anything.
    findings: tuple[Finding, ...] = ()  # of RULES_OF_RUNS

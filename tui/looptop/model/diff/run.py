"""What a comparison reads of a JSON report, of any release. What a release did not have is None."""

import re
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from looptop.wire.messages import HEARTBEAT_MS, Ms

Count = Annotated[int, Meta(ge=0, le=10**13)]
Share = Annotated[float, Meta(ge=0, le=2)]

_SHORTEST_S = 0.01
_LASTING_SHARE = 0.5
_CPU_USED = re.compile(r"(\d[\d,]{0,15}(?:\.\d)?) ms of CPU in ")
_MACHINES_CAUSES = ("starved", "suspended", "unknown")


class Site(Struct, frozen=True):
    file: str
    line: int
    function: str


class Percentiles(Struct, frozen=True):
    p50: Ms | None = None
    p90: Ms | None = None
    p99: Ms | None = None
    max: Ms | None = None


class Heartbeats(Struct, frozen=True):
    expected: Count = 0


class Stall(Struct, frozen=True):
    duration_ms: Ms
    site: Site | None = None
    cause: str = "unknown"
    stack: tuple[Site, ...] = ()
    evidence: str = ""

    @property
    def cpu_ms(self) -> float | None:
        """Of a stall that computed. Every release has it in the evidence, and only there."""
        found = _CPU_USED.match(self.evidence)
        return float(found[1].replace(",", "")) if found else None


class SiteTotal(Struct, frozen=True):
    cause: str
    count: Annotated[int, Meta(ge=1, le=10**13)]
    blocked_ms: Ms
    worst_ms: Ms
    site: Site | None = None
    startup: bool = False

    @property
    def is_machines(self) -> bool:
        """The machine's doing, or nobody knows whose."""
        return self.site is None and self.cause in _MACHINES_CAUSES


class HotLine(Struct, frozen=True):
    site: Site
    share: Share


class Profile(Struct, frozen=True):
    samples: Count = 0
    unattributed: Share = 0
    lines: tuple[HotLine, ...] = ()


class Route(Struct, frozen=True):
    route: str
    requests: Count = 0
    blocked_ms: Ms = 0
    delayed: Count = 0
    latency_ms: Percentiles | None = None


class Finding(Struct, frozen=True):
    rule: str
    text: str = ""
    site: Site | None = None


class Loop(Struct, frozen=True):
    runtime: str
    sites: tuple[SiteTotal, ...] | None = None
    role: str = "main"
    folder: str | None = None
    lag_ms: Percentiles = Percentiles()
    elu: Share | None = None
    heartbeats: Heartbeats = Heartbeats()
    stalls: tuple[Stall, ...] = ()
    profile: Profile | None = None
    routes: tuple[Route, ...] | None = None
    waits: tuple[object, ...] | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def totals(self) -> tuple[SiteTotal, ...]:
        """The earliest reports have only the stalls themselves."""
        if self.sites is not None:
            return self.sites
        return tuple(SiteTotal(each.cause, 1, each.duration_ms, each.duration_ms, each.site) for each in self.stalls)

    @property
    def seconds(self) -> float:
        return self.heartbeats.expected * HEARTBEAT_MS / 1000

    @property
    def busy_ms(self) -> float:
        return (self.elu or 0) * self.seconds * 1000


class Run(Struct, frozen=True):
    duration_s: Ms
    loops: tuple[Loop, ...]
    threshold_ms: Annotated[float, Meta(gt=0, le=1e13)] = 50

    @property
    def judged(self) -> list[Loop]:
        return [loop for loop in self.loops if loop.role != "worker"]

    @property
    def seconds(self) -> float:
        """For which a loop ran. That leaves out a program's start, and the gaps between joined runs."""
        return max(min(self.duration_s, sum(loop.seconds for loop in self.judged) or self.duration_s), _SHORTEST_S)

    @property
    def requests(self) -> int | None:
        measured = [loop.routes for loop in self.judged if loop.routes is not None]
        return sum(route.requests for routes in measured for route in routes) if measured else None

    @property
    def totals(self) -> list[SiteTotal]:
        return [total for loop in self.judged for total in loop.totals if not total.startup]

    @property
    def busy_ms(self) -> float | None:
        measured = [loop.busy_ms for loop in self.judged if loop.elu is not None]
        return sum(measured) if measured else None

    @property
    def elu(self) -> float | None:
        """Of the busiest loop, among those that ran for long enough to matter."""
        longest = max((loop.seconds for loop in self.judged), default=0)
        lasting = [loop for loop in self.judged if loop.seconds >= longest * _LASTING_SHARE]
        return max((loop.elu for loop in lasting if loop.elu is not None), default=None)

    def sites(self) -> Iterator[Site]:
        """Every one that it names."""
        for loop in self.loops:
            yield from (total.site for total in loop.totals if total.site)
            yield from (frame for stall in loop.stalls for frame in stall.stack)
            yield from (line.site for line in (loop.profile.lines if loop.profile else ()))
            yield from (finding.site for finding in loop.findings if finding.site)

"""Adds up loops, so that each site, route, wait and finding of a run stands once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from looptop.model.profile.rows import main_entry, majority
from looptop.model.report import view
from looptop.model.report.entries import MAX_HOT_LINES, latency_entry
from looptop.model.report.verdict import gravity
from looptop.model.routes.state import MAX_ROUTES, OTHER
from looptop.model.routes.time.split import Part, merge_parts, tail_of
from looptop.model.routes.view import Outcomes
from looptop.model.snapshot import SAME_END_S
from looptop.model.spans import Span, join_spans, time_covered
from looptop.model.unmeasured import Unmeasured
from looptop.model.waits.view import wait_key

_Item = TypeVar("_Item")

_MAX_CALLERS = 8
_MAX_PIDS = 256  # of one finding
# For the sum of the loops that the model no longer keeps.
_MAX_KEPT = 200
_MAX_SPANS = 1000


class Sum(Struct, frozen=True):
    """What can be added up, of one loop or of several."""

    spans: tuple[Span, ...] = ()
    routes_spans: tuple[Span, ...] = ()
    loop_s: float = 0
    busy_s: float | None = None
    cpu_s: float | None = None
    cpu_wait_s: float | None = None
    findings: tuple[tuple[float, view.MergedFinding], ...] = ()  # each with its gravity
    routes: tuple[view.RouteEntry, ...] | None = None
    sites: tuple[view.SiteEntry, ...] = ()
    profile: view.ProfileEntry | None = None
    waits: tuple[view.WaitEntry, ...] | None = None
    unmeasured: tuple[Unmeasured, ...] = ()

    def overall(self) -> view.Overall:
        requests = None if self.routes is None else sum(route.requests for route in self.routes)
        busy_s, cpu_s, cpu_wait_s = (each and round(each, 3) for each in (self.busy_s, self.cpu_s, self.cpu_wait_s))
        # A loop may stop and run again within its span.
        watched_s = round(min(time_covered(self.spans), self.loop_s), 3)
        return view.Overall(
            watched_s, round(self.loop_s, 3), busy_s, cpu_s, cpu_wait_s, requests, _rate(requests, self.routes_spans)
        )


def sum_of(loop: view.LoopEntry, has_process_cpu: bool, is_current: bool) -> Sum:
    """A process's CPU time must be counted with only one of its loops.

    Nothing waits any more on a loop that is not current, so only its waits that were in trouble count.
    """
    blocked_s = sum(site.blocked_ms for site in loop.sites if site.is_fault) / 1000
    findings = tuple(
        (gravity(each.rule, blocked_s, loop.seconds), view.MergedFinding(**asdict(each), pids=(loop.pid,)))
        for each in loop.findings
    )
    routes_spans = (loop.routes_span_s,) if loop.routes_span_s else ()
    of_any_loop = Sum(
        routes_spans=routes_spans,
        findings=findings,
        routes=loop.routes,
        sites=loop.sites,
        profile=loop.profile,
        waits=loop.waits and tuple(wait for wait in loop.waits if is_current or wait.trouble),
    )
    if loop.role == "worker":
        return of_any_loop
    return replace(
        of_any_loop,
        spans=(loop.span_s,) if loop.span_s else (),
        loop_s=loop.seconds,
        busy_s=None if loop.elu is None else loop.elu * loop.seconds,
        cpu_s=loop.cpu * loop.seconds if has_process_cpu and loop.cpu is not None else None,
        cpu_wait_s=loop.cpu_wait_ms and loop.cpu_wait_ms / 1000,
    )


def add_up(parts: Sequence[Sum]) -> Sum:
    routes_spans = tuple(join_spans(span for part in parts for span in part.routes_spans))
    routes = [part.routes for part in parts if part.routes is not None]
    waits = [part.waits for part in parts if part.waits is not None]
    return Sum(
        spans=tuple(join_spans(span for part in parts for span in part.spans)),
        routes_spans=routes_spans,
        loop_s=sum(part.loop_s for part in parts),
        busy_s=_sum_of_known(part.busy_s for part in parts),
        cpu_s=_sum_of_known(part.cpu_s for part in parts),
        cpu_wait_s=_sum_of_known(part.cpu_wait_s for part in parts),
        findings=_findings(each for part in parts for each in part.findings),
        routes=_routes((each for some in routes for each in some), routes_spans) if routes else None,
        sites=_sites(each for part in parts for each in part.sites),
        profile=_profile([part.profile for part in parts if part.profile]),
        waits=_waits(each for some in waits for each in some) if waits else None,
        unmeasured=tuple(dict.fromkeys(each for part in parts for each in part.unmeasured)),
    )


def bounded(total: Sum) -> Sum:
    """For a sum that loops go on being added to. Routes past the limit still count, under one name."""
    routes = total.routes
    if routes and len(routes) > MAX_ROUTES:
        others = (replace(route, route=OTHER) for route in routes[MAX_ROUTES - 1 :])
        routes = _routes([*routes[: MAX_ROUTES - 1], *others], total.routes_spans)
    return replace(
        total,
        spans=_few_spans(total.spans),
        routes_spans=_few_spans(total.routes_spans),
        findings=total.findings[:_MAX_KEPT],
        routes=routes,
        sites=total.sites[:_MAX_KEPT],
        waits=total.waits and total.waits[:_MAX_KEPT],
        unmeasured=tuple({(each.feature, each.reason): each for each in total.unmeasured}.values())[:_MAX_KEPT],
    )


def last_to_run(loops: Sequence[view.LoopEntry]) -> list[view.LoopEntry]:
    """The loops that still ran as the last one was seen. A worker that was replaced no longer holds anything."""
    ends = [each.span_s[1] if each.span_s else 0 for each in loops]
    since = max(ends, default=0) - SAME_END_S
    return [each for each, end in zip(loops, ends, strict=True) if not each.ended or end >= since]


def joint_memory(loops: Sequence[view.LoopEntry]) -> view.MemoryEntry | None:
    current = last_to_run([each for each in loops if each.memory])
    if not (parts := list({each.pid: each.memory for each in current if each.memory}.values())):
        return None
    return view.MemoryEntry(
        bytes=sum(each.bytes for each in parts),
        peak_bytes=sum(each.peak_bytes or 0 for each in parts) or None,
        bytes_per_s=_sum_of_known(each.bytes_per_s for each in parts),
        span_s=max(each.span_s for each in parts),
        processes=len(parts),
    )


def _few_spans(spans: tuple[Span, ...]) -> tuple[Span, ...]:
    """Limits the number of spans, by merging the older half into one span of the same total length."""
    if len(spans) <= _MAX_SPANS:
        return spans
    older, newer = spans[: _MAX_SPANS // 2], spans[_MAX_SPANS // 2 :]
    return (older[-1][1] - time_covered(older), older[-1][1]), *newer


def _grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _sum_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _rate(requests: int | None, spans: Iterable[Span]) -> float | None:
    seconds = time_covered(spans)
    return round(requests / seconds, 2) if requests is not None and seconds else None


def _findings(found: Iterable[tuple[float, view.MergedFinding]]) -> tuple[tuple[float, view.MergedFinding], ...]:
    def key(pair: tuple[float, view.MergedFinding]) -> Hashable:
        finding = pair[1]
        return finding.rule, finding.subject, None if finding.is_about_route else finding.site

    merged = []
    for alike in _grouped(sorted(found, key=lambda pair: (pair[0], not pair[1].open)), key):
        rank, first = alike[0]
        pids = tuple(dict.fromkeys(pid for _, each in alike for pid in each.pids))[:_MAX_PIDS]
        merged.append((rank, replace(first, open=any(each.open for _, each in alike), pids=pids)))
    return tuple(merged)


def _routes(routes: Iterable[view.RouteEntry], spans: Sequence[Span]) -> tuple[view.RouteEntry, ...]:
    """Those that cost the loop most come first."""
    merged = [
        replace(route, per_second=_rate(route.requests, spans))
        for route in map(_one_route, _grouped(routes, lambda route: route.route))
    ]
    costs = {each.route: max(each.blocked_ms, each.busy_ms or 0) + each.thread_cpu_ms for each in merged}
    return tuple(sorted(merged, key=lambda each: (-costs[each.route], -each.requests, each.route)))


def _one_route(alike: list[view.RouteEntry]) -> view.RouteEntry:
    if len(alike) == 1:
        return alike[0]
    latencies: Counter[float] = Counter()
    for route in alike:
        latencies.update(route.latencies)
    latency, is_estimate = latency_entry(latencies), any(route.latencies_estimated for route in alike)
    outcomes = [route.outcomes for route in alike if route.outcomes]
    has_outcomes = outcomes and all(route.outcomes or not route.requests for route in alike)
    busy = _sum_of_known(route.busy_ms for route in alike)
    return view.RouteEntry(
        route=alike[0].route,
        requests=sum(route.requests for route in alike),
        estimated=any(route.estimated for route in alike),
        outcomes=reduce(Outcomes.plus, outcomes) if has_outcomes else None,
        in_flight=sum(route.in_flight for route in alike),
        busy_ms=busy and round(busy, 2),
        stall_count=sum(route.stall_count for route in alike),
        blocked_ms=round(sum(route.blocked_ms for route in alike), 2),
        delayed=sum(route.delayed for route in alike),
        latency_ms=replace(latency, mean=None) if is_estimate else latency,
        latencies=dict(sorted(latencies.items())),
        latencies_estimated=is_estimate,
        time=_time([(route.time, route.latencies) for route in alike], latencies),
        tail=_time([(route.tail, route.latencies) for route in alike], tail_of(latencies)),
        kernel_wait_at_most_ms=max(route.kernel_wait_at_most_ms or 0 for route in alike) or None,
    )


def _time(
    alike: list[tuple[tuple[Part, ...] | None, dict[float, int]]], chosen: Mapping[float, float]
) -> tuple[Part, ...] | None:
    """Merges the loops' parts, weighted by each loop's share of the chosen requests' time."""
    shortest = min(chosen, default=0)
    known = [
        (parts, ms)
        for parts, latencies in alike
        if parts and (ms := sum(each * count for each, count in latencies.items() if each >= shortest))
    ]
    if not (chosen and known):
        return None
    mean, total = sum(ms * count for ms, count in chosen.items()) / sum(chosen.values()), sum(ms for _, ms in known)
    return merge_parts((parts, mean * ms / total / (sum(part.ms for part in parts) or 1)) for parts, ms in known)


def _sites(sites: Iterable[view.SiteEntry]) -> tuple[view.SiteEntry, ...]:
    """The costliest come first, and those that are no fault last."""

    def key(total: view.SiteEntry) -> Hashable:
        line = total.site.position if total.site else None if total.rest else total.cause
        return line, total.worst.is_expected

    merged = [
        replace(
            max(alike, key=lambda total: total.worst_ms),
            count=sum(total.count for total in alike),
            blocked_ms=round(sum(total.blocked_ms for total in alike), 2),
            stretched=sum(total.stretched for total in alike),
            route=majority((total.route, total.blocked_ms) for total in alike),
            entry=main_entry((total.entry, total.blocked_ms) for total in alike),
            callers=_callers(each for total in alike for each in total.callers),
        )
        for alike in _grouped(sites, key)
    ]
    return tuple(sorted(merged, key=lambda total: (total.worst.is_expected, total.rest, -total.blocked_ms)))


def _callers(callers: Iterable[view.CallerEntry]) -> tuple[view.CallerEntry, ...]:
    merged = (
        view.CallerEntry(
            alike[0].site, sum(each.count for each in alike), round(sum(each.blocked_ms for each in alike), 2)
        )
        for alike in _grouped(callers, lambda caller: caller.site)
    )
    return tuple(sorted(merged, key=lambda caller: -caller.blocked_ms)[:_MAX_CALLERS])


def _profile(profiles: list[view.ProfileEntry]) -> view.ProfileEntry | None:
    if len(profiles) <= 1 or not (busy := sum(each.busy_ms for each in profiles)):
        return next(iter(profiles), None)
    times = [(line, line.share * each.busy_ms) for each in profiles for line in each.lines]
    lines = [
        view.HotLine(
            alike[0][0].site,
            round(sum(ms for _, ms in alike) / busy, 4),
            majority((line.route, ms) for line, ms in alike),
        )
        for alike in _grouped(times, lambda pair: pair[0].site.position)
    ]
    return view.ProfileEntry(
        samples=sum(each.samples for each in profiles),
        sampled_ms=round(sum(each.sampled_ms for each in profiles), 2),
        busy_ms=round(busy, 2),
        unattributed=round(sum(each.unattributed * each.busy_ms for each in profiles) / busy, 4),
        lines=tuple(sorted(lines, key=lambda line: -line.share)[:MAX_HOT_LINES]),
    )


def _joint_growth(alike: list[view.WaitEntry]) -> float | None:
    """Counts add up, but a size is that of the fullest."""
    if alike[0].size is not None:
        return max(alike, key=lambda wait: (bool(wait.trouble), wait.size or 0)).growth_per_s
    growth = _sum_of_known(wait.growth_per_s for wait in alike)
    return growth and round(growth, 2)


def _waits(waits: Iterable[view.WaitEntry]) -> tuple[view.WaitEntry, ...]:
    """Those in trouble come first, and then the largest."""

    def key(wait: view.WaitEntry) -> Hashable:
        return wait_key(wait.kind, wait.on, wait.site, wait.routes, wait.port)

    merged = [
        replace(
            max(alike, key=lambda wait: (bool(wait.trouble), wait.size or 0, wait.longest_ms)),
            count=sum(wait.count for wait in alike),
            routes=tuple(dict.fromkeys(route for wait in alike for route in wait.routes)),
            growth_per_s=_joint_growth(alike),
            keeps_alive=any(wait.keeps_alive for wait in alike),
        )
        for alike in _grouped(waits, key)
    ]
    return tuple(sorted(merged, key=lambda wait: (not wait.trouble, wait.delegates, -wait.count)))

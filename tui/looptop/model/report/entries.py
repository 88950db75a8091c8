"""One loop's views as the report's entries. `start` is the time on the model's clock at which the run began."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from looptop.model.code.frames import choose_site
from looptop.model.findings.finding import Finding
from looptop.model.lab.comparison import stalls_during
from looptop.model.lab.view import Run
from looptop.model.lag.view import Figures
from looptop.model.memory.view import MemoryView
from looptop.model.profile.rows import profile_rows
from looptop.model.profile.view import Profile
from looptop.model.report import view
from looptop.model.resources.view import ResourcesView
from looptop.model.routes.time.split import route_tail, route_time
from looptop.model.routes.view import RouteFigures, RouteSpan, latency_of
from looptop.model.snapshot import LoopSnapshot, Snapshot, current_of
from looptop.model.stalls.view import SiteTotal, Stall
from looptop.model.waits.view import Holder, Wait, WaitsView, merge_waits

MAX_HOT_LINES = 500

_STALLS_A_RUN = 5


class LagFields(TypedDict):
    lag_ms: view.Percentiles
    elu: float | None
    heartbeats: view.Heartbeats


def loop_entry(loop: LoopSnapshot, whole_run: view.WholeRun, start: float) -> view.LoopEntry:
    seen, routes, cpu = loop.resources, loop.routes and loop.routes.overall, whole_run.history.cpu
    return view.LoopEntry(
        id=loop.id,
        pid=loop.pid,
        runtime=loop.runtime,
        thread=loop.thread,
        role=loop.role,
        name=loop.name or None,
        folder=loop.folder or None,
        span_s=(_seconds(max(whole_run.since - start, 0)), _seconds(whole_run.until - start)),
        watched_s=_seconds(loop.lag.overall.watched),
        ended=loop.is_at_rest,
        events_dropped=loop.events_dropped,
        **lag_fields(loop.lag.overall),
        cpu=None if cpu is None else round(cpu, 4),
        cpu_wait_ms=whole_run.history.cpu_wait and round(whole_run.history.cpu_wait, 2),
        counts=view.Counts(seen.tasks, seen.handles, seen.connections, seen.heap_bytes, seen.rss_bytes),
        memory=_memory(loop.memory) if loop.memory else None,
        pools=_pools(seen),
        gc=view.GcEntry(seen.gc.count, seen.gc.total, seen.gc.longest) if seen.gc else None,
        traces_sync_io=loop.traces_sync_io,
        sync_io=tuple(view.SyncIoEntry(each.call, each.site, each.count) for each in seen.sync_calls),
        stall_count=loop.stalls.count,
        blocked_ms=round(loop.stalls.blocked, 2),
        stalls=tuple(stall_entry(each, start) for each in sorted(loop.stalls.kept, key=lambda each: each.startup)),
        sites=tuple(_site(total, start) for total in loop.stalls.sites),
        profile=_profile(loop.profile.overall) if loop.profile else None,
        routes_span_s=(_seconds(routes.since - start), _seconds(routes.until - start)) if routes else None,
        routes=tuple(_route(figures, routes) for figures in routes.routes()) if routes else None,
        waits=_waits(loop.waits) if loop.waits else None,
        findings=tuple(map(finding_entry, loop.findings)),
    )


def lag_fields(figures: Figures) -> LagFields:
    lag = figures.lag
    percentiles = [round(ms, 2) for ms in (lag.p50, lag.p90, lag.p99, lag.max)] if lag else []
    return {
        "lag_ms": view.Percentiles(*percentiles),
        "elu": None if figures.elu is None else round(figures.elu, 4),
        "heartbeats": view.Heartbeats(figures.seen, figures.expected),
    }


def stall_entry(stall: Stall, start: float) -> view.StallEntry:
    delayed = tuple(view.DelayEntry(each.route, each.requests) for each in stall.delayed or ())
    return view.StallEntry(
        start_s=_seconds(stall.start - start),
        duration=round(stall.duration, 2),
        cpu=None if stall.cpu is None else round(stall.cpu, 2),
        cpu_wait=round(stall.cpu_wait, 2),
        ended=stall.ended,
        cause=stall.cause,
        certainty=stall.certainty,
        site=stall.site,
        stack=stall.stack,
        split=tuple(view.LineTime(frame, round(ms, 2)) for frame, ms in stall.split),
        task=stall.task,
        call=stall.call,
        phase=stall.phase,
        holder=stall.holder,
        shortage=stall.shortage,
        startup=stall.startup,
        in_worker=stall.in_worker,
        route=stall.route,
        entry=stall.entry,
        delayed=None if stall.delayed is None else delayed,
        evidence=stall.evidence,
        advice=stall.advice,
    )


def finding_entry(finding: Finding) -> view.FindingEntry:
    return view.FindingEntry(finding.rule, finding.text, finding.site, finding.route, finding.subject, finding.is_open)


def latency_entry(latencies: Mapping[float, int]) -> view.LatencyEntry:
    found = latency_of(latencies)
    return view.LatencyEntry(found.p50, found.p99, found.max, round(found.mean, 2)) if found else view.LatencyEntry()


def run_entry(run: Run, snapshot: Snapshot) -> view.RunEntry:
    requests = None
    if load := run.requests:
        requests = view.RunRequests(load.count, load.errors, view.RequestLatency(load.p50, load.p99, load.max))
    return view.RunEntry(
        scenario=run.scenario,
        parameters=run.parameters,
        total_ms=round(run.total, 2),
        **lag_fields(run.figures),
        result=run.result,
        error=run.error,
        output=run.output,
        machine_speed=run.speed,
        findings=tuple(map(finding_entry, run.findings)),
        stalls=tuple(stall_entry(stall, run.start) for stall in stalls_during(run, snapshot)[:_STALLS_A_RUN]),
        requests=requests,
    )


def reported_waits(waits: WaitsView) -> list[Wait]:
    """The last census, and every group that was ever in trouble, as it was then."""
    every = {wait.key: wait for wait in (*waits.groups, *waits.past)}
    return sorted(every.values(), key=lambda wait: not wait.trouble)


def all_waits(loops: Sequence[LoopSnapshot]) -> list[Wait]:
    """What the report lists, for the dashboard's view of the whole run."""
    current = {loop.id for loop in current_of(loops)}
    listed = ((loop, wait) for loop in loops if loop.waits for wait in reported_waits(loop.waits))
    merged = merge_waits(wait for loop, wait in listed if wait.trouble or loop.id in current)
    return sorted(merged, key=lambda wait: (not wait.trouble, wait.delegates, -wait.count))


def _seconds(ms: float) -> float:
    return round(ms / 1000, 3)


def _memory(memory: MemoryView) -> view.MemoryEntry:
    rate = None if memory.per_second is None else round(memory.per_second)
    return view.MemoryEntry(memory.size, memory.peak, rate, _seconds(memory.span))


def _pools(seen: ResourcesView) -> tuple[view.PoolEntry, ...] | None:
    if seen.pools is None:
        return None
    longest = {pool.name: pool.waiting for pool in seen.longest_queues}
    return tuple(
        view.PoolEntry(pool.name, pool.size, pool.busy, pool.queued, round(longest.get(pool.name, pool.waiting), 2))
        for pool in seen.pools
    )


def _site(total: SiteTotal, start: float) -> view.SiteEntry:
    return view.SiteEntry(
        site=total.worst.site,
        cause=total.worst.cause,
        count=total.count,
        blocked_ms=round(total.blocked, 2),
        worst_ms=round(total.worst.duration, 2),
        stretched=total.stretched,
        startup=total.worst.startup,
        rest=total.is_rest,
        route=total.route,
        entry=total.entry,
        callers=tuple(view.CallerEntry(each.frame, each.count, round(each.blocked, 2)) for each in total.callers),
        worst=stall_entry(total.worst, start),
    )


def _profile(profile: Profile) -> view.ProfileEntry | None:
    if not (busy := profile.busy):
        return None
    lines = tuple(view.HotLine(row.site, round(row.share, 4), row.route) for row in profile_rows(profile))
    unattributed = round(profile.unattributed / busy, 4)
    return view.ProfileEntry(
        profile.samples, round(profile.span, 2), round(busy, 2), unattributed, lines[:MAX_HOT_LINES]
    )


def _route(figures: RouteFigures, span: RouteSpan) -> view.RouteEntry:
    return view.RouteEntry(
        route=figures.route,
        requests=figures.requests,
        estimated=figures.estimated,
        per_second=round(figures.requests * 1000 / span.ms, 2),
        outcomes=figures.outcomes,
        in_flight=figures.in_flight,
        busy_ms=None if span.busy is None else round(figures.busy, 2),
        stall_count=figures.stall_count,
        blocked_ms=round(figures.blocked, 2),
        delayed=figures.delayed,
        latency_ms=latency_entry(figures.latencies),
        latencies=dict(sorted(figures.latencies.items())),
        time=route_time(figures),
        tail=route_tail(figures),
        kernel_wait_at_most_ms=round(figures.kernel_wait, 2) or None,
    )


def _waits(waits: WaitsView) -> tuple[view.WaitEntry, ...]:
    """A group that was in trouble earlier keeps the process alive only if the last census says so."""
    keeping = {wait.key for wait in waits.groups if wait.keeps_alive or wait.outlived}
    return tuple(_wait(wait, wait.key in keeping) for wait in reported_waits(waits))


def _wait(wait: Wait, keeps_alive: bool) -> view.WaitEntry:
    return view.WaitEntry(
        site=wait.site,
        kind=wait.kind,
        on=wait.on,
        count=wait.count,
        longest_ms=round(wait.longest, 2),
        at_least=wait.at_least,
        stuck=wait.stuck,
        leak=wait.leaks,
        trouble=wait.trouble or None,
        routes=wait.routes,
        holders=None if wait.holders is None else tuple(holder.site for holder in wait.holders),
        stack=wait.stack,
        made_at=choose_site(wait.made),
        delegates=wait.delegates,
        held_by=None if wait.holders is None else tuple(map(_holder, wait.holders)),
        size=wait.size,
        growth_per_s=wait.growth and round(wait.growth, 2),
        port=wait.port,
        keeps_alive=keeps_alive,
        piles_up=wait.piles_up,
    )


def _holder(holder: Holder) -> view.HolderEntry:
    held_ms = holder.held and round(holder.held, 2)
    return view.HolderEntry(holder.site, holder.count, holder.route, held_ms, holder.request_ended)

"""Made-up reports, for comparing."""

from collections import Counter

from looptop.model.cause import Cause
from looptop.model.code.frames import Frame
from looptop.model.report import view
from looptop.model.report.build import summed_up
from looptop.model.report.entries import latency_entry
from looptop.model.routes.view import Outcomes

FETCH, SCORE = Frame("/srv/app/rates.py", 31, "fetch"), Frame("/srv/app/rank.py", 12, "score")


def stalls(count, ms, site=FETCH, cause="blocking-call", cpu=None, **more):
    """`ms` is one length for all, or a function that gives each."""
    lengths = [ms() if callable(ms) else ms for _ in range(count)]
    return [view.StallEntry(duration=each, cpu=cpu, site=site, cause=Cause(cause), **more) for each in lengths]


def route(requests=50, ms=2, name="GET /", failed=0, busy_ms=None):
    """With `failed` None, it has no outcomes."""
    latencies = Counter(float(f"{ms() if callable(ms) else ms:.2g}") for _ in range(requests))
    outcomes = None if failed is None else Outcomes(requests - failed, failed)
    figures = {"busy_ms": busy_ms, "latency_ms": latency_entry(latencies), "latencies": dict(latencies)}
    return view.RouteEntry(name, requests, outcomes=outcomes, **figures)


def hot(*lines, unattributed=0, busy_ms=1000):
    return view.ProfileEntry(500, 1000, busy_ms, unattributed, tuple(view.HotLine(*line) for line in lines))


def loop(*groups, seconds=60, elu=0.05, cpu=None, routes=None, **more):
    sites = [
        view.SiteEntry(
            site=worst.site,
            cause=worst.cause,
            count=len(group),
            blocked_ms=sum(each.duration for each in group),
            worst_ms=worst.duration,
            startup=worst.startup,
            route=worst.route,
            worst=worst,
        )
        for group in filter(None, groups)
        for worst in [max(group, key=lambda each: each.duration)]
    ]
    return view.LoopEntry(
        runtime="asyncio",
        span_s=(0, seconds),
        elu=elu,
        cpu=cpu,
        heartbeats=view.Heartbeats(0, int(seconds * 100)),
        stalls=tuple(each for group in groups for each in group),
        sites=tuple(sites),
        routes_span_s=routes and (0, seconds),
        routes=routes and tuple(routes),
        **more,
    )


def run(*groups, threshold=50, unmeasured=(), others=(), **more):
    loops = (loop(*groups, **more), *others)
    return summed_up(
        view.Report(duration_s=loops[0].seconds, threshold_ms=threshold, unmeasured=unmeasured, loops=loops)
    )

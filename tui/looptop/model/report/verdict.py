"""What every output leads with. "OK" is a claim too, so it is made only where looptop could look."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from looptop.formatting import count, duration, pid_words, printable
from looptop.model.cause import Cause
from looptop.model.code.frames import Origin
from looptop.model.findings import RULES
from looptop.model.findings.finding import Finding, at_site
from looptop.model.lag.health import DEGRADED_MAX_MS
from looptop.model.lag.view import Health
from looptop.model.report.needs import NO_OUTCOMES, lacks_outcomes
from looptop.model.report.view import Report, RouteEntry, SiteEntry, StallEntry, State, Verdict
from looptop.model.routes.time.words import phrase, share_of_largest
from looptop.model.snapshot import LoopSnapshot, LoopState, Snapshot
from looptop.model.unmeasured import OFF
from looptop.wire.messages import AGENT, FEATURES, TIME

_Report = TypeVar("_Report", bound=Report)

_RULES_OF_STALLS = ("blocking-site", "gc-pressure", "lag-spike")
_OFTEN_BLOCKED_SHARE = 0.05  # of a loop's time
# Waiting for a CPU for this share of the run, and this long, is trouble: users notice it, although no line is at fault.
_STARVED_SHARE, _STARVED_MS = 0.1, 1000
_LONG_START_MS = 1000  # a shorter one is only a worker that was starting as the watch ended


def gravity(rule: str, blocked_s: float, seconds: float) -> float:
    """The lowest is the gravest. It is the order of RULES, except that rare stalls rank below lasting trouble."""
    if rule == "blocking-site" and blocked_s < seconds * _OFTEN_BLOCKED_SHARE:
        return RULES.index("sync-io") - 0.5
    return RULES.index(rule) if rule in RULES else len(RULES)


def gravest_open(loops: Iterable[LoopSnapshot]) -> tuple[LoopSnapshot, Finding] | None:
    """The finding that leads while the run goes on."""

    def rank(pair: tuple[LoopSnapshot, Finding]) -> float:
        loop, finding = pair
        blocked = sum(total.blocked for total in loop.stalls.sites if total.worst.site and not total.worst.is_expected)
        return gravity(finding.rule, blocked / 1000, loop.lag.overall.watched / 1000)

    # A loop that has stopped has an open finding if its process will not exit.
    judged = (loop for loop in loops if loop.state in (LoopState.RUNNING, LoopState.STOPPED))
    return min(((loop, each) for loop in judged for each in loop.findings if each.is_open), key=rank, default=None)


def state_now(snapshot: Snapshot) -> State:
    """The verdict on the present, as the banner gives it: trouble that has cleared no longer counts."""
    running = [loop for loop in snapshot.loops if loop.state is LoopState.RUNNING]
    found = gravest_open(snapshot.loops)
    if snapshot.failure or not (running or found):
        return State.UNKNOWN
    if found or snapshot.recent_death or any(loop.health in (Health.DEGRADED, Health.BLOCKED) for loop in running):
        return State.TROUBLE
    return State.UNKNOWN if unmeasured_now(snapshot) else State.OK


def unmeasured_now(snapshot: Snapshot) -> list[str]:
    """The features that are missing, but for those of processes that have ended."""
    return list(dict.fromkeys(each.feature for each in snapshot.unmeasured() if each.pid not in snapshot.ended_pids))


def judge(report: Report, failure: str | None = None) -> Verdict:
    """Of the whole run. `failure` says that a part of looptop itself stopped."""
    return with_ending(_of_loops(report, failure), report)


def with_ending(verdict: Verdict, report: Report) -> Verdict:
    """Adds the first notable exit. Outputs count on the verdict to tell of that one."""
    if (ending := next((each for each in report.exits if each.is_notable), None)) is None:
        return verdict
    if ending.cause is None:
        return replace(verdict, text=f"{verdict.text} {ending.with_pid}")
    if verdict.state is State.TROUBLE:
        return replace(verdict, text=f"{ending.with_pid} {verdict.text}")
    return Verdict(State.TROUBLE, ending.with_pid, site=ending.site)


def stalls_of_verdict(report: Report) -> SiteEntry | None:
    """The stalls that the verdict is about, if it is about stalls that are the app's fault."""
    verdict = report.verdict
    if verdict.rule is None:
        is_about_stalls = verdict.state is State.TROUBLE and _has_unexplained_stall(report)
        return _costliest(_faults(report)) if is_about_stalls else None
    alike = [total for total in report.sites if total.site == verdict.site and not total.worst.is_expected]
    if verdict.rule == "gc-pressure":
        alike = [total for total in alike if total.cause is Cause.GC]
    longest = max(alike, key=lambda total: total.worst_ms, default=None)
    return longest if verdict.rule in _RULES_OF_STALLS and longest and longest.is_fault else None


def with_blame(report: _Report) -> _Report:
    """A verdict with no finding names the slowest route. If it is trouble, this names the culprit instead."""
    if report.verdict.state is not State.TROUBLE or report.verdict.rule:
        return report
    stalls = stalls_of_verdict(report)
    site = stalls.site if stalls else next((each.site for each in report.exits if each.cause), None)
    return replace(report, verdict=replace(report.verdict, site=site, route=stalls.route if stalls else None))


def _of_loops(report: Report, failure: str | None) -> Verdict:
    if report.findings:
        first, others = report.findings[0], len(report.findings[0].pids) - 1
        also = f" The same was found in {others:,} more process{'es' * (others > 1)}." if others > 0 else ""
        return Verdict(State.TROUBLE, first.text + also, first.rule, first.site, first.route)
    slowest = max(report.routes, key=lambda route: route.latency_ms.p50 or 0, default=None)
    slowest = slowest if slowest and slowest.latency_ms.p50 is not None else None
    site = slowest.time[0].site if slowest and slowest.time else None
    faults = _faults(report)
    if _has_unexplained_stall(report):
        state, sentences = State.TROUBLE, [_stalls(faults)]
    elif starvation := _starvation(report):
        state, sentences = State.TROUBLE, [starvation]
    elif not (report.overall.watched_s or any(loop.heartbeats.expected for loop in report.loops)):
        state, sentences = State.UNKNOWN, ["No event loop was measured."]
    elif stall := _unfinished_start_up(report):
        what = f"It had been starting for {duration(stall.duration)}{at_site(stall.site)}."
        state, sentences = State.UNKNOWN, ["The watch ended before the loop could run.", what]
    elif gaps := [printable(failure)] if failure else _gaps(report):
        state, sentences = State.UNKNOWN, ["No trouble was seen, but looptop could not look everywhere.", gaps[0]]
    else:
        state, sentences = State.OK, ["No trouble was found.", _stalls(faults) if faults else _no_stalls(report)]
    sentences += filter(None, [_not_ok(report.routes), _slowest(slowest) if slowest else None])
    return Verdict(state, " ".join(filter(None, sentences)), site=site, route=slowest.route if slowest else None)


def _faults(report: Report) -> list[SiteEntry]:
    return [total for total in report.sites if total.is_fault]


def _costliest(faults: list[SiteEntry]) -> SiteEntry:
    return max(faults, key=lambda total: total.blocked_ms)


def _has_unexplained_stall(report: Report) -> bool:
    # A library's line that fired no finding did its work as the server got ready, and delayed no request.
    unexplained = (total for total in _faults(report) if not (total.site and total.site.origin is Origin.LIBRARY))
    return any(total.worst_ms >= DEGRADED_MAX_MS for total in unexplained)


def _unfinished_start_up(report: Report) -> StallEntry | None:
    """A long start-up stall that was still going on at the end. It may have been a hang."""
    stalls = (stall for loop in report.loops if not loop.ended and loop.role != "worker" for stall in loop.stalls)
    return next((each for each in stalls if each.startup and not each.ended and each.duration >= _LONG_START_MS), None)


def _gaps(report: Report) -> list[str]:
    if failed := report.why_unmeasured(AGENT):
        return failed
    if behind := sorted({loop.pid for loop in report.loops if loop.events_dropped}):
        return [f"Some events of {pid_words(behind)} were dropped before looptop read them, and may have held a stall."]
    if report.is_detail_off:
        return [f"Routes, waits and busy time are not measured, because {OFF}."]
    no_outcomes = [f"Outcomes are not measured, because {NO_OUTCOMES}."] if lacks_outcomes(report.routes) else []
    return report.why_unmeasured(*FEATURES, TIME) + no_outcomes


def _stalls(faults: list[SiteEntry]) -> str:
    blocked, stalls = _blocked_ms(faults), sum(total.count for total in faults)
    costliest = _costliest(faults)
    where = f" at {costliest.site.short}" if costliest.site else ", with no line to blame"
    return f"The loop was blocked for {duration(blocked)} in {count(stalls, 'stall')}: {costliest.cause}{where}."


def _starvation(report: Report) -> str | None:
    worst_loop = max((_starved(loop.sites) for loop in report.loops), key=_blocked_ms, default=[])
    # A site that is starved in one loop may not be in the sum of all, if it stalled another loop without waiting.
    starved = max(_starved(report.sites), worst_loop, key=_blocked_ms)
    blocked, stalls = _blocked_ms(starved), sum(total.count for total in starved)
    # Workers that run side by side wait side by side, so their waits are not added up against the run's length.
    of_worst_loop = _blocked_ms(worst_loop)
    of_mean_loop = blocked * report.overall.watched_s / (report.overall.loop_s or 1)
    if max(of_worst_loop, of_mean_loop) < max(report.overall.watched_s * 1000 * _STARVED_SHARE, _STARVED_MS):
        return None
    advice = max(starved, key=lambda total: (total.site is None, total.blocked_ms)).worst.advice
    return f"The loop waited for a CPU for {duration(blocked)} in {count(stalls, 'stall')}. {advice}".rstrip()


def _blocked_ms(sites: list[SiteEntry]) -> float:
    return sum(total.blocked_ms for total in sites)


def _starved(sites: Iterable[SiteEntry]) -> list[SiteEntry]:
    return [total for total in sites if total.is_starved and not total.worst.is_expected]


def _no_stalls(report: Report) -> str:
    if stalls := sum(total.count for total in report.sites):
        return f"There {'was' if stalls == 1 else 'were'} {count(stalls, 'stall')}, but none is held against the app."
    return f"No heartbeat was {duration(report.threshold_ms)} late."


def _not_ok(routes: Iterable[RouteEntry]) -> str | None:
    """A sentence on failed and abandoned requests. They were too few for `failing`, but an "OK" must mention them."""
    outcomes = [route.outcomes for route in routes if route.outcomes]
    failed, abandoned = sum(each.failed for each in outcomes), sum(each.abandoned for each in outcomes)
    parts = [f"{failed:,} failed"] if failed else []
    parts += [f"{abandoned:,} {'was' if abandoned == 1 else 'were'} abandoned"] if abandoned else []
    ended = failed + abandoned + sum(each.ok for each in outcomes)
    return f"Of {count(ended, 'request')}, {' and '.join(parts)}." if parts else None


def _slowest(route: RouteEntry) -> str:
    median = f"The slowest route is {printable(route.route)}, with a median of {duration(route.latency_ms.p50 or 0)}"
    return (
        f"{median}, and {share_of_largest(route.time)} of its time is {phrase(route.time[0])}."
        if route.time and route.time[0].kind != "unknown"
        else f"{median}."
    )

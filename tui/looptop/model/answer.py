"""What `looptop why` makes of a report: whether a longer look would change it, and what a short look may claim."""

from msgspec.structs import replace

from looptop.formatting import byte_size, duration
from looptop.model.code.frames import Frame
from looptop.model.findings import RULES
from looptop.model.findings.finding import at_site, in_route
from looptop.model.report.verdict import with_ending
from looptop.model.report.view import MergedFinding, Report, State, Verdict, WaitEntry
from looptop.model.waits.words import members, trend_words
from looptop.wire.messages import AGENT

SLOW_ROUTE_MS = 100

# Stalls end the look early only if they take this share of it. Rarer ones might hide a graver trouble.
_BLOCKED_SHARE = 0.05
_LONG_STALL_MS = 500
_ROUTE_WAIT_S = 1  # a stall of a request that began before the agent did has no route, but the next one will
_SETTLED_S = 3  # the time in which shares and means get enough samples
_LINE_WAIT_S = 6  # a finding with no line may yet get one
_GROWTH_S = 10  # the time that it takes to find a fast leak
_CENSUS_MARGIN_S = 2  # added to that or to --stuck, to wait for the census that finds the trouble
# One process's memory must grow this fast, for this long. With less, the 11 MB that an agent takes as it loads would
# pass for growth.
_FAST_BYTES_PER_S, _MEMORY_SPAN_S = 2 * 2**20, 8
_STANDING_SHARE = 0.6


def is_firm(report: Report, looked_s: float) -> bool:
    """Whether looking for longer is unlikely to change the verdict.

    `looked_s` counts from when every process had been reached. The report's own duration includes an agent's history,
    which has no routes, profile or waits.
    """
    first = report.findings[0] if report.findings else None
    if first and first.open and _is_firm_finding(first, report, looked_s):
        return True
    is_explained = first is not None or any(route.time for route in report.routes)
    is_long_enough = looked_s >= max(report.stuck_ms / 1000, _GROWTH_S) + _CENSUS_MARGIN_S
    return is_long_enough and is_explained and not _standing_routes(report, looked_s)


def _is_firm_finding(finding: MergedFinding, report: Report, looked_s: float) -> bool:
    if finding.rule == "blocking-site":
        return _is_firmly_blocked(finding, report, looked_s)
    if RULES.index(finding.rule) < RULES.index("blocking-site"):
        return finding.site is not None or looked_s >= _LINE_WAIT_S
    return looked_s >= (_SETTLED_S if finding.site else _LINE_WAIT_S) and not _standing_routes(report, looked_s)


def _is_firmly_blocked(finding: MergedFinding, report: Report, looked_s: float) -> bool:
    total = next((each for each in report.sites if each.site == finding.site and each.is_fault), None)
    if total is None or total.blocked_ms < report.overall.watched_s * 1000 * _BLOCKED_SHARE:
        return False
    is_more_than_a_blip = total.count > 1 or total.blocked_ms >= _LONG_STALL_MS
    hangs = not total.worst.ended and total.worst_ms >= _ROUTE_WAIT_S * 1000  # so there will be no next stall
    is_whole = hangs or (total.route is not None and total.worst.delayed is not None)
    least_s = _SETTLED_S if total.worst.certainty != "live" else 0 if is_whole else _ROUTE_WAIT_S
    return is_more_than_a_blip and looked_s >= least_s


def _standing_routes(report: Report, looked_s: float) -> list[str]:
    """Those with a request that has waited for most of the look, and may yet turn out to be stuck."""
    waits = (wait for wait in report.waits or () if wait.longest_ms > looked_s * 1000 * _STANDING_SHARE)
    return list(dict.fromkeys(route for wait in waits if not wait.trouble for route in wait.routes))


def with_answer(report: Report, looked_s: float | None) -> Report:
    """Changes "OK" to "UNKNOWN" if the look saw too little to support it. `looked_s` is None for a saved run."""
    verdict = report.verdict
    if verdict.state is State.TROUBLE:
        return replace(report, verdict=replace(verdict, site=verdict.site or _where_failing_route_waits(report)))
    if not report.loops:  # the first notice says why, such as that the process is held in a native call
        return replace(report, verdict=replace(verdict, text=next(iter(report.notices), verdict.text)))
    is_live, looked_s = looked_s is not None, report.duration_s if looked_s is None else looked_s
    look = duration(looked_s * 1000)
    if is_live and report.exits and {each.pid for each in report.exits} >= {loop.pid for loop in report.loops}:
        text = f"{report.exits[0].with_pid} That was {look} into the look, and no trouble was seen before it."
        return replace(report, verdict=Verdict(State.UNKNOWN, text))
    if verdict.state is State.UNKNOWN and not report.unmeasured:  # no other part of the answer would give its reason
        return report
    doubt = _doubt(report, looked_s, is_live)
    return replace(report, verdict=with_ending(doubt, report)) if doubt else report


def _doubt(report: Report, looked_s: float, is_live: bool) -> Verdict | None:
    """The "UNKNOWN" for a look that found no trouble, but saw too little or saw what may become trouble."""
    look, stuck_ms = duration(looked_s * 1000), report.stuck_ms
    if looked_s * 1000 < stuck_ms and (routes := _standing_routes(report, looked_s)):
        text = f"A request to {routes[0]} waited for most of {look}. It takes {duration(stuck_ms)} to call that stuck."
        return Verdict(State.UNKNOWN, f"{text} Look for longer.", route=routes[0])
    if pile := next((wait for wait in report.waits or () if wait.piles_up), None):
        return _of_small_pile(pile)
    trends = (loop.memory for loop in report.loops if loop.memory and loop.memory.span_s >= _MEMORY_SPAN_S)
    if (fastest := max((each.bytes_per_s or 0 for each in trends), default=0)) >= _FAST_BYTES_PER_S:
        text = f"Memory grew by {byte_size(fastest)} a second, and nothing else was seen to be wrong."
        return Verdict(State.UNKNOWN, f"{text} Use looptop attach to see whether it levels off.")
    is_counted = any(loop.heartbeats.expected for loop in report.loops)
    is_counted &= not any(each.feature in ("routes", AGENT) for each in report.unmeasured)
    if is_counted and not any(route.requests for route in report.routes):
        in_flight = sum(route.in_flight for route in report.routes)
        what = f"No request ended in {look} ({in_flight:,} in flight)" if in_flight else f"No request came in {look}"
        text = f"{what}, and no trouble was seen without one."
        if is_live:
            text += " If it should be serving, look again while it has traffic."
        return Verdict(State.UNKNOWN, text)
    return None


def _of_small_pile(pile: WaitEntry) -> Verdict:
    route = next(iter(pile.routes), None)
    what = members(pile.kind, pile.on, pile.count, pile.size, pile.port) + at_site(pile.site) + in_route(route)
    trend = f", {words}" if (words := trend_words(pile.kind, pile.growth_per_s)) else ""
    text = f"{what} kept growing{trend}. That is too little to call a backlog yet: see whether anything empties it."
    return Verdict(State.UNKNOWN, text, site=pile.site, route=route)


def _where_failing_route_waits(report: Report) -> Frame | None:
    """Returns the line that takes most of a failing route's time, for when the census has not found it yet."""
    for route in report.routes if report.verdict.rule == "failing" else ():
        mean_ms = route.latency_ms.mean or 0
        if route.route == report.verdict.route and route.time and route.time[0].ms > max(mean_ms / 2, SLOW_ROUTE_MS):
            return route.time[0].site
    return None

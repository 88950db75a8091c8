"""What `looptop why` prints: the verdict, its evidence, the other findings, and what was and was not looked at."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from looptop.formatting import count, duration, millis, percent, pid_words, printable
from looptop.model.answer import SLOW_ROUTE_MS
from looptop.model.code.frames import Frame, Stack, caller_of
from looptop.model.findings.finding import at_site, in_route
from looptop.model.report.verdict import stalls_of_verdict, with_blame
from looptop.model.report.view import Report, RouteEntry, State
from looptop.model.routes.time.words import phrase
from looptop.model.unmeasured import Unmeasured
from looptop.outputs.text import verdict_label
from looptop.outputs.topics import memory
from looptop.outputs.topics.profile import shown_profile
from looptop.outputs.topics.routes import route_line
from looptop.outputs.topics.stalls import delayed_words
from looptop.outputs.topics.waits import wait_line

_SCREEN_COLUMNS, _SCREEN_LINES = 80, 22  # the command and the next prompt take the other two
_WIDEST = 100
_INDENT = " " * 10
_SHOWN_PARTS = _SHOWN_KEEPERS = 3
_NOTABLE_SHARE = 0.05  # of a route's time
_BUSY_SHARE, _STARVED_SHARE = 0.5, 0.1  # of the loops' time
_LONG_WAIT_MS = 1000
_HISTORY_S = 3  # a report that is this much longer than the look includes an agent's history
_FULL_LOOK_S = 10  # the default --stuck
_FEATURE_WORDS = {"profile": "busy time", "routes": "routes", "time": "routes' time by line", "waits": "waits"}
_NO_LINE_YET = "Not known. It shows once a later request stops there too, so send one while looptop looks."
_SLOW_PART_FIXES = {
    "await": "Make what that line waits for faster, cache its answer, or wait for it beside the other work.",
    "thread": "Make that line's work faster, or cache its result.",
    "running": "Make that line cheaper, cache its result, or move it off the loop.",
    "delayed": "This route only waits for the loop. Make the work that delays it cheaper.",
}


@dataclass(frozen=True)
class _Row:
    label: str
    text: str
    spare: int = 0  # if the screen is full, the row with the highest is left out first. One with 0 always stays.
    is_code: bool = False


def render_why(report: Report, looked_s: float | None, width: int | None) -> str:
    """`looked_s` is None for a saved run. With no width, no line is wrapped."""
    verdict = f"{verdict_label(report.verdict)}: {printable(report.verdict.text)}"
    if report.findings and not report.findings[0].open and not all(loop.ended for loop in report.loops):
        verdict += " It has cleared since."
    report = with_blame(report)
    evidence = [*_line(report), *_route(report), *_who_pays(report), *_fix(report)] if _has_evidence(report) else []
    rows = [
        *evidence,
        *_also(report),
        *_busy(report),
        *_look(report, report.duration_s if looked_s is None else looked_s),
    ]
    while len(_lay_out(verdict, rows, _SCREEN_COLUMNS)) > _SCREEN_LINES and any(row.spare for row in rows):
        del rows[max(range(len(rows)), key=lambda at: (rows[at].spare, at))]
    return "\n".join(_lay_out(verdict, rows, width and min(width, _WIDEST))) + "\n"


def _lay_out(verdict: str, rows: list[_Row], width: int | None) -> list[str]:
    lines, label = [*_wrap(verdict, width, "", ""), ""], ""
    for row in rows:
        start, label = (row.label if row.label != label else "").ljust(len(_INDENT)), row.label
        text = printable(row.text)
        lines += [(start + text)[:width].rstrip()] if row.is_code else _wrap(text, width, start, _INDENT + "  ")
    return lines


def _wrap(text: str, width: int | None, first: str, later: str) -> list[str]:
    """A path is never broken, so that it can be clicked and copied."""
    if width is None:
        return [first + text]
    return textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    )


def _route_of_verdict(report: Report) -> RouteEntry | None:
    return next((route for route in report.routes if route.route == report.verdict.route), None)


def _is_slow(route: RouteEntry | None) -> bool:
    return route is not None and (route.latency_ms.p50 or 0) >= SLOW_ROUTE_MS


def _has_evidence(report: Report) -> bool:
    """Even a quick service has a slowest route, but its line needs nobody's attention."""
    is_piling = any(wait.piles_up and wait.site == report.verdict.site for wait in report.waits or ())
    return report.verdict.state is State.TROUBLE or is_piling or _is_slow(_route_of_verdict(report))


def _line(report: Report) -> Iterator[_Row]:
    site, stalls = report.verdict.site, stalls_of_verdict(report)
    if site:
        is_guess = stalls is not None and stalls.site == site and stalls.worst.certainty != "live"
        yield _Row("Line", site.full + (" (a guess)" if is_guess else ""))
        yield from _source(report, site)
        if caller := caller_of(site, _stack_at(report, site)):
            yield _Row("Line", f"called from {caller.short}", spare=4)
    if stalls:
        goes_on = "" if stalls.worst.ended else ", and it had not ended"
        yield _Row("Evidence", f"{stalls.cause}: {stalls.worst.evidence}{goes_on}", spare=3)
    if report.findings and (processes := len({loop.pid for loop in report.loops})) > 1:
        yield _Row("Process", f"{pid_words(report.findings[0].pids)}, of {processes:,} that were looked at", spare=2)
    troubled = [wait for wait in report.waits or () if wait.trouble and wait.trouble == report.verdict.rule]
    for wait in [wait for wait in troubled if wait.site == site][:1]:
        if site is None and wait.kind == "request":
            yield _Row("Line", _NO_LINE_YET)
        for label, frame in (("Held at", next(iter(wait.holders or ()), None)), ("Made at", wait.made_at)):
            if frame and frame != site:
                yield _Row(label, _with_source(report, frame), spare=1)


def _source(report: Report, site: Frame) -> Iterator[_Row]:
    excerpt = report.excerpt(site)
    if excerpt is None:
        return
    lines = {at: printable(text.expandtabs(4)) for at, text in enumerate(excerpt.lines, excerpt.first_line)}
    before = takewhile(lambda at: lines.get(at, "").strip(), (site.line - 1, site.line - 2))
    near = sorted(at for at in (*before, site.line, site.line + 1) if lines.get(at, "").strip())
    for at, text in zip(near, textwrap.dedent("\n".join(lines[at] for at in near)).split("\n"), strict=False):
        mark, spare = (">", 0) if at == site.line else (" ", 4 + abs(at - site.line))
        yield _Row("Line", f"{mark} {at:>{len(str(near[-1]))}}  {text}", spare, is_code=True)
    if excerpt.problem:
        yield _Row("Line", excerpt.problem)


def _with_source(report: Report, site: Frame) -> str:
    excerpt = report.excerpt(site)
    return f"{site.short}: {excerpt.text.strip()}" if excerpt and excerpt.text and not excerpt.problem else site.short


def _stack_at(report: Report, site: Frame) -> Stack:
    stacks = [
        *(total.worst.stack for total in report.sites),
        *(wait.stack for wait in report.waits or () if wait.trouble),
    ]
    return next((stack for stack in stacks if site in stack), ())


def _route(report: Report) -> Iterator[_Row]:
    if route := _route_of_verdict(report):
        yield _Row("Route", route_line(route))
        parts = [part for part in route.time or () if part.ms >= (route.latency_ms.mean or 0) * _NOTABLE_SHARE]
        if _is_slow(route) and not stalls_of_verdict(report):
            for rank, part in enumerate(parts[:_SHOWN_PARTS]):
                yield _Row("Time", f"{duration(part.ms)} {phrase(part)}", spare=2 + rank)
    elif report.verdict.route:
        yield _Row("Route", report.verdict.route)


def _who_pays(report: Report) -> Iterator[_Row]:
    verdict, stalls = report.verdict, stalls_of_verdict(report)
    delayed = sorted((each for each in report.routes if each.delayed), key=lambda each: -each.delayed)
    waiting = [wait for wait in report.waits or () if wait.trouble and wait.trouble == verdict.rule]
    if stalls and delayed:
        listed = ", ".join(f"{each.route} ({each.delayed:,})" for each in delayed[:3])
        more = f" and {count(len(delayed) - 3, 'more route')}" if len(delayed) > 3 else ""
        yield _Row("Who pays", f"{count(sum(each.delayed for each in delayed), 'request')} waited: {listed}{more}")
    elif stalls:
        yield _Row("Who pays", delayed_words(stalls.worst) or "Everything else on that loop waits while it is blocked.")
    elif verdict.rule in ("overloaded", "spin"):
        lag = max((loop.lag_ms.p99 or 0 for loop in report.loops if loop.role != "worker"), default=0)
        yield _Row("Who pays", f"Everything else on that loop, which runs up to {millis(lag)} late (p99).")
    elif verdict.rule in ("stuck", "deadlock") and (routes := [route for wait in waiting for route in wait.routes]):
        yield _Row("Who pays", f"Requests to {', '.join(list(dict.fromkeys(routes))[:3])} get no answer.")


def _fix(report: Report) -> Iterator[_Row]:
    """A finding's own sentence ends with its fix, so this is for the verdicts that have no finding."""
    route, stalls = _route_of_verdict(report), stalls_of_verdict(report)
    if report.verdict.rule:
        return
    if stalls:
        yield _Row("Fix", stalls.worst.advice)
    elif report.verdict.state is not State.TROUBLE and route and route.time and _is_slow(route):
        yield from (_Row("Fix", fix) for fix in filter(None, [_SLOW_PART_FIXES.get(route.time[0].kind)]))


def _also(report: Report) -> Iterator[_Row]:
    """Each other finding is told in full if there is room, and is always counted."""
    others = [each for each in report.findings[1:] if each.rule != "lag-spike" or each.site != report.verdict.site]
    if len(others) > 1:
        yield _Row("Also", f"{len(others):,} more findings: {', '.join(dict.fromkeys(each.rule for each in others))}")
    for rank, finding in enumerate(others):
        yield _Row("Also", f"{finding.rule}: {finding.text}", spare=0 if len(others) == 1 else 1 + rank)
    for rank, ending in enumerate(memory.exits_to_list(report)):
        yield _Row("Ended", ending.in_full, spare=rank)
    standing = (wait for wait in report.waits or () if wait.routes and not wait.trouble and not wait.delegates)
    for rank, wait in enumerate(sorted(standing, key=lambda wait: -wait.longest_ms)[:2]):
        if wait.longest_ms >= _LONG_WAIT_MS:
            yield _Row("Waiting", wait_line(wait), spare=1 + 2 * rank)
    if report.verdict.state is not State.TROUBLE and not report.overall.requests:  # it may be trying to exit
        for rank, wait in enumerate((report.keeps_alive or ())[:_SHOWN_KEEPERS]):
            yield _Row("Alive", f"because of {wait_line(wait)}", spare=rank)


def _busy(report: Report) -> Iterator[_Row]:
    """A loop that is mostly busy, where the verdict does not already name its busiest line."""
    overall, profile = report.overall, shown_profile(report)
    if profile and profile.lines and (overall.busy_s or 0) > overall.loop_s * _BUSY_SHARE:
        hottest = profile.lines[0]
        if hottest.site != report.verdict.site or not _has_evidence(report):
            place = at_site(hottest.site) + in_route(hottest.route)
            yield _Row("Busy", f"{percent(hottest.share)} of the busy time is{place}", spare=3)


def _look(report: Report, looked_s: float) -> Iterator[_Row]:
    if loops := [loop for loop in report.loops if loop.role != "worker"]:
        pids = pid_words(sorted({loop.pid for loop in loops}))
        runtimes = ", ".join(dict.fromkeys(loop.runtime for loop in loops))
        figures = [] if report.overall.requests is None else [count(report.overall.requests, "request")]
        if lags := [loop.lag_ms.max for loop in loops if loop.lag_ms.max is not None]:
            figures += [f"lag up to {duration(max(lags))}"]
        if elus := [loop.elu for loop in loops if loop.elu is not None]:
            figures += [f"{'up to ' if len(elus) > 1 else ''}{percent(max(elus))} busy"]
        if (starved_s := report.overall.cpu_wait_s or 0) > report.overall.loop_s * _STARVED_SHARE:
            figures += [f"{duration(starved_s * 1000)} waiting for a CPU"]
        if report.waits is not None:
            figures += [count(sum(wait.count for wait in report.waits), "wait")]
        span = duration(report.duration_s * 1000)
        if report.duration_s > looked_s + _HISTORY_S:
            span = f"{duration(looked_s * 1000)}, and at its lag and stalls for {span}"
        yield _Row("Looked at", ", ".join([f"{pids} ({runtimes}) for {span}", *figures]))
    if size := memory.sentence(report):
        yield _Row("Memory", size.removeprefix("Memory: "))
    for rank, sentence in enumerate(_not_seen(report)):
        yield _Row("Not seen", sentence, spare=rank)
    if report.verdict.state is State.OK:
        yield _Row("Not seen", "What piles up in a plain list or array, unless memory shows it.", spare=2)
    if (looked_s < _FULL_LOOK_S or report.verdict.state is State.OK) and not all(loop.ended for loop in loops):
        yield _Row("Not seen", "Whatever takes longer to show. looptop attach goes on watching.", spare=2)
    for rank, notice in enumerate(report.notices if loops else ()):
        yield _Row("Note", notice, spare=5 + rank)


def _not_seen(report: Report) -> Iterator[str]:
    """A sentence for each reason, since one reason often takes several features away."""
    by_reason: dict[str, list[Unmeasured]] = {}
    for each in report.unmeasured:
        by_reason.setdefault(each.reason, []).append(each)
    for reason, alike in by_reason.items():
        names = (f"{'some of the ' * each.partial}{_FEATURE_WORDS.get(each.feature, 'figures')}" for each in alike)
        pids = sorted({each.pid for each in alike})
        where = "" if set(pids) == {loop.pid for loop in report.loops} else f" of {pid_words(pids)}"
        yield f"{', '.join(dict.fromkeys(names)).capitalize()}{where}, because {reason}."

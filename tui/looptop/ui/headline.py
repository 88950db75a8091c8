"""The one sentence that the dashboard leads with, and where its evidence is."""

import re
from typing import NamedTuple

from rich.style import Style

from looptop.formatting import ago, duration, percent, printable
from looptop.model.code.frames import Frame
from looptop.model.findings.finding import Finding, in_route, work_name
from looptop.model.lag.health import SLOW_P99_MS, severity
from looptop.model.lag.view import Health
from looptop.model.report.verdict import gravest_open, unmeasured_now
from looptop.model.routes.rows import slowest_route
from looptop.model.routes.time.split import route_time
from looptop.model.routes.time.words import phrase, share_of_largest
from looptop.model.snapshot import LoopSnapshot, LoopState
from looptop.model.stalls.view import Stall
from looptop.outputs.topics.stalls import delayed_words
from looptop.ui.view import View

MARKS = {Health.OK: "●", Health.SLOW: "◆", Health.DEGRADED: "▲", Health.BLOCKED: "■"}

_GRAVE = ("deadlock", "stuck", "will-not-exit", "task-died")
_MISSING = {"profile": "busy time", "routes": "routes", "time": "routes' time", "waits": "waits"}
_FUNCTION = re.compile(r"(?<=\d) in [^\s,]+")  # as in "db.py:12 in query"


class Headline(NamedTuple):
    label: str
    wordings: tuple[str, ...]  # the fullest first; the banner takes the first that fits
    style: Style
    alarm: bool = False
    loop: LoopSnapshot | None = None
    tab: str | None = None
    site: Frame | None = None
    route: str | None = None
    stall: Stall | None = None


def headline(view: View) -> Headline:
    palette = view.palette
    if view.snapshot.failure:
        return Headline("✗ NOT LIVE", (view.snapshot.failure,), palette.bad, alarm=True)
    if view.ending:
        kept = " This is its last picture." if view.loop else " No event loop was seen."
        pid = view.loop.pid if view.loop else None
        if death := next((each for each in view.snapshot.exits if each.cause and each.pid == pid), None):
            brief = printable(death.text)
            return Headline("■ DIED", (death.in_full, death.with_pid + kept, brief + kept, brief), palette.bad)
        return Headline("□ ENDED", (view.ending + kept,), palette.muted)
    if (shown := view.loop) is None:
        return Headline("○ WAITING", ("for an event loop",), palette.accent)
    running = [loop for loop in view.snapshot.loops if loop.state is LoopState.RUNNING]
    worst = max(running, key=lambda loop: (severity(loop.health), loop.id == shown.id), default=None)
    if worst and worst.health is Health.BLOCKED and (stall := worst.stalls.current):
        label = f"{MARKS[Health.BLOCKED]} BLOCKED {duration(stall.duration)}"
        return Headline(
            label, _culprit(stall, _elsewhere(worst, view)), palette.bad, True, worst, "Stalls", stall=stall
        )
    if death := view.snapshot.recent_death:
        return Headline("■ DIED", (death.in_full, death.with_pid), palette.bad)
    found = gravest_open(view.snapshot.loops)
    # The sentence for a degraded loop says more of a stall than the stall's finding does.
    if found and not (found[1].repeats_stalls and worst and worst.health is Health.DEGRADED):
        return _of_finding(*found, view)
    if worst is None or (worst.health is Health.OK and shown.state is not LoopState.RUNNING):
        return _resting(shown, view)
    return _of_health(worst, view)


def _elsewhere(loop: LoopSnapshot, view: View) -> str:
    return "" if view.loop and loop.id == view.loop.id else f"pid {loop.pid}  "


def _culprit(stall: Stall, before: str = "") -> tuple[str, ...]:
    short = f"{before}{stall.cause}  {stall.where}".rstrip()
    full = f"{short}  {work_name(stall.route, stall.entry, stall.site)}".rstrip()
    place = (f"{before}{stall.cause}  {stall.site.place}", stall.site.place) if stall.site else ()
    return f"{full}  {delayed_words(stall)}".rstrip(), full, short, *place


def _of_finding(loop: LoopSnapshot, finding: Finding, view: View) -> Headline:
    is_grave, palette = finding.rule in _GRAVE, view.palette
    label = f"{MARKS[Health.BLOCKED if is_grave else Health.DEGRADED]} {finding.rule.upper()}"
    facts, where = finding.text.rpartition(": ")[0] or finding.text, finding.site.short if finding.site else ""
    brief = [*finding.brief, *([f"{where}{in_route(finding.route)}", where] if where else [])]
    without_functions = _FUNCTION.sub("", facts)
    wordings = tuple(_elsewhere(loop, view) + each for each in (finding.text, facts, without_functions, *brief))
    style = palette.bad if is_grave else palette.poor
    return Headline(label, wordings, style, is_grave, loop, finding.tab, finding.site, finding.route)


def _resting(loop: LoopSnapshot, view: View) -> Headline:
    details = {
        LoopState.WARMING_UP: "The figures start after --warmup.",
        LoopState.SUSPENDED: "The process is stopped. This time is left out of the figures.",
        LoopState.STOPPED: "This thread is not running a loop now.",
        LoopState.ENDED: f"Process {loop.pid} has ended. This is its last picture.",
    }
    return Headline(f"○ {loop.state.upper()}", (details[loop.state],), view.palette.muted)


def _on_time(view: View, label: str, style: Style) -> Headline:
    """A deadlock or a failing route leaves the loop on time, so it is OK only where looptop can look for those."""
    missing = ", ".join(_MISSING.get(feature, "some figures") for feature in unmeasured_now(view.snapshot))
    if not missing:
        return _with_slowest(Headline(label, ("The loop is answering on time.",), style), view)
    wordings = f"The loop is answering on time. Not measured: {missing}.", f"Not measured: {missing}."
    return Headline("○ ON TIME", wordings, view.palette.accent)


def _with_slowest(plain: Headline, view: View) -> Headline:
    if (slowest := slowest_route(view.snapshot.current_loops)) is None or (latency := slowest.latency()) is None:
        return plain
    route = f"{printable(slowest.route)}, {duration(latency.p50)}"
    wordings = [f"{plain.wordings[0]} Slowest: {route}.", f"Slowest: {route}"]
    if parts := route_time(slowest):
        full, short = (f"{route}: {share_of_largest(parts)} {phrase(parts[0], each)}" for each in (True, False))
        place = [f"{route}: {share_of_largest(parts)} at {parts[0].site.place}"] if parts[0].site else []
        told = (f"Slowest: {each}" for each in (full, short, *place))
        wordings = [f"{plain.wordings[0]} Slowest: {full}.", *told, wordings[1]]
    serves = [loop for loop in (view.loop, *view.snapshot.current_loops) if loop and _serves(loop, slowest.route)]
    return plain._replace(wordings=(*wordings, *plain.wordings), loop=serves[0], tab="Routes", route=slowest.route)


def _serves(loop: LoopSnapshot, route: str) -> bool:
    return loop.routes is not None and any(each.route == route for each in loop.routes.recent.pieces)


def _of_health(loop: LoopSnapshot, view: View) -> Headline:
    label, style = f"{MARKS[loop.health]} {loop.health.upper()}", view.palette.for_health(loop.health)
    lag, elsewhere = loop.lag.recent.lag, _elsewhere(loop, view)
    if (current := loop.stalls.current) and current.startup:
        return Headline("○ STARTING", _culprit(current), view.palette.accent)
    if lag is None or loop.health is Health.OK:
        return _on_time(view, label, style)
    if stall := next((each for each in reversed(loop.stalls.kept) if each.duration == lag.max), None):
        when = f"{duration(stall.duration)} stall, {ago(view.snapshot.now - stall.start - stall.duration)}  "
        wordings = *_culprit(stall, elsewhere + when)[:-1], *_culprit(stall)
        return Headline(label, wordings, style, False, loop, "Stalls", stall=stall)
    if loop.health is Health.DEGRADED:
        reason = f"Lag reached {duration(lag.max)} in the last 10 s."
    elif lag.p99 >= SLOW_P99_MS:
        reason = f"p99 lag is {duration(lag.p99)} over the last 10 s."
    else:
        reason = f"The loop was {percent(loop.lag.recent.elu)} busy over the last 10 s."
    return Headline(label, (elsewhere + reason,), style, False, loop, "Top")

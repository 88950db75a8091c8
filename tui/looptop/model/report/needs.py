"""What each rule needs. Where that was unavailable, the lack of a finding says nothing."""

from collections.abc import Iterable

from looptop.formatting import pid_words
from looptop.model.code.loops import kind_of
from looptop.model.report.view import LoopEntry, Report, RouteEntry
from looptop.model.unmeasured import sentences
from looptop.wire.messages import AGENT, TIME

# The other rules need only heartbeats, stalls and counters, which every agent gives unless it has failed.
NEEDS = {
    "deadlock": ("waits",),
    "stuck": ("waits", "routes"),
    "failing": ("routes",),
    "n-plus-one": ("routes", TIME),
    "leak": ("waits",),
    "backlog": ("waits",),
    "task-died": ("waits",),
    "will-not-exit": ("waits",),
    "spin": ("profile",),
}
_READ_WITHIN_S = 5
NO_OUTCOMES = "an agent is from an older looptop. Restart the process with today's"


def lacks_outcomes(routes: Iterable[RouteEntry]) -> bool:
    return any(route.requests and route.outcomes is None for route in routes)


def _lacks_memory(loop: LoopEntry) -> bool:
    """A loop that ended before the first reading cannot have grown for long."""
    return loop.memory is None and loop.seconds >= _READ_WITHIN_S


def why_unchecked(rule: str, report: Report) -> str | None:
    """A sentence, if the rule could not have fired on some loop that can have its fault."""
    immune = {loop.pid for loop in report.loops if rule in kind_of(loop.runtime).impossible}
    immune -= {loop.pid for loop in report.loops if rule not in kind_of(loop.runtime).impossible}
    needed = (AGENT, *NEEDS.get(rule, ()))
    if missing := [each for each in report.unmeasured if each.feature in needed and each.pid not in immune]:
        return sentences(missing, {each.pid for each in missing} | {loop.pid for loop in report.loops})[0]
    # An agent that reports no outcomes does not count awaits either, since both came in the same release.
    if rule in ("failing", "n-plus-one") and lacks_outcomes(report.routes):
        return f"{'Outcomes' if rule == 'failing' else 'Awaits'} are not measured, because {NO_OUTCOMES}."
    if rule == "memory-growth" and (unread := {loop.pid for loop in report.loops if _lacks_memory(loop)}):
        return f"Memory could not be read in {pid_words(sorted(unread))}. Run looptop where it can see that process."
    if rule == "sync-io" and (untraced := {loop.pid for loop in report.loops if loop.traces_sync_io is False}):
        return f"No call is traced in {pid_words(sorted(untraced))}. Start it with looptop run --trace-sync-io."
    return None

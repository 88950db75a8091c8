"""The findings of two runs."""

from looptop.model.diff.pair import NOISE_FACTOR, Pair
from looptop.model.diff.view import Change, FindingChange

_OF_WAITS = ("stuck", "deadlock", "leak")
# The other rules restate the stalls and the busy time, and come and go as a figure crosses a threshold.
_DECIDING = (*_OF_WAITS, "spin", "pool-starvation")
_LONG_ENOUGH_S = 60


def compare_findings(pair: Pair) -> list[FindingChange]:
    found = [[finding for loop in run.judged for finding in loop.findings] for run in pair.runs]
    # Where a rule's finding has no site, as in an older report, the rule alone is its identity.
    without_site = {finding.rule for findings in found for finding in findings if finding.site is None}
    before, after = (
        {
            (each.rule, names.key(each.site) if each.site and each.rule not in without_site else None): each
            for each in findings
        }
        for findings, names in zip(found, pair.names, strict=True)
    )
    changes = []
    for key, finding in (before | after).items():
        change = Change.NEW if key not in before else Change.SAME if key in after else Change.GONE
        changes.append(FindingChange(finding.rule, finding.text, finding.site, change))
    return changes


def why_unproven(finding: FindingChange, pair: Pair) -> str | None:
    """Why the run that lacks it may have had the same trouble."""
    lacking = pair.before if finding.change is Change.NEW else pair.after
    if finding.rule in _OF_WAITS and all(loop.waits is None for loop in lacking.judged):
        return "did not measure waits"
    if finding.rule == "spin" and all(loop.profile is None for loop in lacking.judged):
        is_as_busy = pair.busy_change(pair.before.busy_ms or 0, pair.after.busy_ms or 0) is Change.SAME
        return "has no profile" if is_as_busy else None
    is_short = pair.seconds[1] < min(pair.seconds[0] / NOISE_FACTOR, _LONG_ENOUGH_S)
    return "was much shorter" if is_short and finding.change is Change.GONE else None


def can_decide(finding: FindingChange, all_of_them: list[FindingChange]) -> bool:
    """One that has only moved, say to another of the lines that wait for a lock, is the same trouble."""
    changes = {each.change for each in all_of_them if each.rule == finding.rule}
    has_moved = {Change.NEW, Change.GONE} <= changes
    return finding.rule in _DECIDING and finding.change is not Change.SAME and not has_moved

"""The findings of two runs. These are there or not, so they need no statistics."""

from looptop.model.diff.pair import Pair
from looptop.model.diff.view import Change, FindingChange
from looptop.model.report.needs import NEEDS, why_unchecked
from looptop.model.report.view import MergedFinding

# The other rules restate the stalls and the busy time, and come and go as a figure crosses a threshold.
_DECIDING = (*NEEDS, "pool-starvation", "memory-growth")
_LONG_ENOUGH_S = 60  # a run this long has had time for the usual findings to fire


def compare_findings(pair: Pair) -> list[FindingChange]:
    before, after = pair.before.findings, pair.after.findings
    gone = [old for old in before if not any(_are_one(old, new, pair) for new in after)]
    changes = [(old, Change.GONE) for old in gone]
    changes += [(new, Change.SAME if any(_are_one(old, new, pair) for old in before) else Change.NEW) for new in after]
    return [FindingChange(each.rule, each.text, each.site, change, each.route) for each, change in changes]


def _are_one(before: MergedFinding, after: MergedFinding, pair: Pair) -> bool:
    """Whether two findings are the same one. A site or a subject that only one of them has is ignored."""
    if before.rule != after.rule or (before.subject and after.subject and before.subject != after.subject):
        return False
    if before.site is None or after.site is None or after.is_about_route:
        return True
    return pair.names[0].key(before.site) == pair.names[1].key(after.site)


def can_decide(finding: FindingChange) -> bool:
    return finding.rule in _DECIDING and finding.change is not Change.SAME


def _grew_alike(pair: Pair, is_gone: bool) -> bool:
    """Whether memory grew at least half as fast in the run with no finding. Slow growth takes long to find."""
    found, lacking = (run.memory and run.memory.bytes_per_s for run in (pair.runs if is_gone else pair.runs[::-1]))
    return bool(found and lacking and lacking >= found / 2 > 0)


def why_unproven(finding: FindingChange, pair: Pair) -> str | None:
    """Why the run that lacks it may have had the same trouble."""
    is_gone = finding.change is Change.GONE
    if why_unchecked(finding.rule, pair.after if is_gone else pair.before):
        return "could not look for it"
    if is_gone and pair.seconds[1] < min(pair.seconds[0] / 2, _LONG_ENOUGH_S):
        return "was much shorter"
    if finding.rule == "memory-growth" and _grew_alike(pair, is_gone):
        return "grew nearly as fast"
    if is_gone and finding.rule == "failing" and all(route.route != finding.route for route in pair.after.routes):
        return "had no request for its route"
    return None

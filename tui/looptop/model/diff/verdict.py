"""Gathers each topic's changes, and gives the verdict."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from looptop.formatting import count, printable
from looptop.model.code.loops import kind_of
from looptop.model.diff.busy import compare_busy, compare_lines
from looptop.model.diff.findings import can_decide, compare_findings, why_unproven
from looptop.model.diff.pair import Pair
from looptop.model.diff.routes import compare_routes, is_its_own
from looptop.model.diff.run import Percentiles, Run, Site
from looptop.model.diff.stalls import compare_stalls
from looptop.model.diff.view import Change, Diff, FindingChange, LineChange, Overall, RouteChange, SiteChange, Verdict

_Listed = TypeVar("_Listed", SiteChange, LineChange, RouteChange, FindingChange)
_Vote = tuple[Change, str]


def compare_runs(before: Run, after: Run) -> Diff:
    pair = Pair(before, after)
    stalls, unclear = compare_stalls(pair)
    routes, findings = compare_routes(pair), compare_findings(pair)
    deciding = [(each, why_unproven(each, pair)) for each in findings if can_decide(each, findings)]
    votes = _votes(stalls, compare_busy(pair), routes, [each for each, doubt in deciding if not doubt])
    ordered = sorted((vote for vote in votes if vote[0] is not Change.SAME), key=lambda vote: _rank(vote[0]))
    doubts = {f"{each.rule} does not count: the run without it {doubt}.": None for each, doubt in deciding if doubt}
    return Diff(
        verdict=_verdict({change for change, _ in ordered}),
        reasons=tuple(dict.fromkeys(reason for _, reason in ordered)),
        before=_overall(before),
        after=_overall(after),
        sites=_ordered(each for each in stalls if each.site),
        causes=_ordered(each for each in stalls if not each.site),
        lines=_ordered(compare_lines(pair)),
        routes=_ordered(routes),
        findings=_ordered(findings),
        notes=(*_notes(pair, routes, unclear), *doubts),
    )


def site_words(site: Site) -> str:
    return printable(f"{site.file.rpartition('/')[2]}:{site.line} in {site.function}")


def _votes(
    stalls: list[SiteChange], busy: Change, routes: list[RouteChange], findings: list[FindingChange]
) -> Iterator[_Vote]:
    for each in stalls:
        which = f"at {site_words(each.site)}" if each.site else f"with no line ({printable(each.cause)})"
        yield each.change, f"the stalls {which} are {each.change}"
    for finding in findings:
        yield finding.change, f"the {finding.rule} finding is {finding.change}"
    yield busy, f"the loop is {'busier' if busy is Change.WORSE else 'less busy'}"
    for route in filter(is_its_own, routes):  # one that is new or gone says only what was asked for
        yield route.change, f"{printable(route.route)} is {'slower' if route.change is Change.WORSE else 'quicker'}"


def _verdict(changes: set[Change]) -> Verdict:
    is_better = not changes.isdisjoint({Change.GONE, Change.BETTER})
    if changes.isdisjoint({Change.NEW, Change.WORSE}):
        return Verdict.BETTER if is_better else Verdict.SAME
    return Verdict.MIXED if is_better else Verdict.WORSE


def _rank(change: Change) -> int:
    return list(Change).index(change)


def _ordered(changes: Iterable[_Listed]) -> tuple[_Listed, ...]:
    return tuple(sorted(changes, key=lambda each: _rank(each.change)))


def _overall(run: Run) -> Overall:
    lags = (
        max((ms for loop in run.judged if (ms := getattr(loop.lag_ms, name)) is not None), default=None)
        for name in Percentiles.__struct_fields__
    )
    return Overall(
        duration_s=round(run.seconds, 3),
        lag_ms=Percentiles(*lags),
        elu=run.elu,
        blocked_ms_per_s=round(sum(total.blocked_ms for total in run.totals) / run.seconds, 2),
        stalls_per_min=round(sum(total.count for total in run.totals) / run.seconds * 60, 2),
        requests_per_s=None if run.requests is None else round(run.requests / run.seconds, 2),
    )


def _notes(pair: Pair, routes: list[RouteChange], unclear: int) -> Iterator[str]:
    if _look_unrelated(pair, routes):
        yield "The runs have no file or route in common, so they may be of different programs."
    if pair.before.threshold_ms != pair.after.threshold_ms:
        yield f"The thresholds differ, so stalls count only from {pair.threshold:g} ms, and only by their length."
    if (pair.before.requests is None) != (pair.after.requests is None) and any(run.requests for run in pair.runs):
        yield "Only one run measured routes, so a difference in load cannot be allowed for."
    if unclear:
        yield f"Left out: {count(unclear, 'site')} of one run only, too small or too rare to tell anything by."


def _look_unrelated(pair: Pair, routes: list[RouteChange]) -> bool:
    languages = [{kind_of(loop.runtime).language for loop in run.judged} for run in pair.runs]
    files = [{names.key(site)[0] for site in run.sites()} for run, names in zip(pair.runs, pair.names, strict=True)]
    own = [{file for file in each if not file.startswith(("installed:", "node:", "<"))} for each in files]
    shares_route = any(route.before and route.after for route in routes)
    other_language = None not in languages[0] | languages[1] and languages[0].isdisjoint(languages[1])
    return other_language or (all(own) and own[0].isdisjoint(own[1]) and not shares_route)

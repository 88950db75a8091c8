from collections.abc import Iterable, Iterator

from looptop.model.findings.finding import Finding
from looptop.model.report import Report, Totals
from looptop.model.snapshot import LoopSnapshot
from looptop.outputs.topics.parts import Json, MetricSpec, Series, frame_json, most_blocked

METRICS: tuple[MetricSpec, ...] = ()

_MAX_IN_SUMMARY = 40


def loop_json(loop: LoopSnapshot, report: Report) -> Json:
    return {"findings": [finding_json(finding) for finding in loop.findings]}


def finding_json(finding: Finding) -> Json:
    return {"rule": finding.rule, "text": finding.text, "site": frame_json(finding.site), "route": finding.route}


def summary(report: Report) -> Iterator[str]:
    found = [(loop, finding) for loop in most_blocked(report) for finding in loop.findings]
    # The ranking of stalls has just said what blocking-site says.
    if others := [(loop, finding) for loop, finding in found if finding.rule != "blocking-site"]:
        yield from ("", "  Findings")
    for loop, finding in others[:_MAX_IN_SUMMARY]:
        which = f" (pid {loop.pid})" if report.snapshot.loop_count > 1 else ""
        yield f"    {finding.rule}{which}: {finding.text}"
    if more := len(others[_MAX_IN_SUMMARY:]):
        yield f"    and {more:,} more, which the JSON report has"


def series(loop: LoopSnapshot, totals: Totals) -> Iterable[Series]:
    return ()

from collections.abc import Iterator

from looptop.formatting import pid_words, printable
from looptop.model.findings import RULES
from looptop.model.report.totals import Totals
from looptop.model.report.view import Report
from looptop.model.snapshot import LoopSnapshot
from looptop.outputs.topics.parts import MetricSpec, Series

METRICS: tuple[MetricSpec, ...] = (
    MetricSpec("open_findings", "gauge", "Findings whose trouble goes on now.", ("rule",)),
)

_MAX_IN_SUMMARY = 40


def summary(report: Report) -> Iterator[str]:
    # The verdict has said the first, and the ranking of stalls says what blocking-site does.
    if others := [finding for finding in report.findings[1:] if finding.rule != "blocking-site"]:
        yield from ("", "  Other findings")
    for finding in others[:_MAX_IN_SUMMARY]:
        which = f" ({pid_words(finding.pids)})" if report.loop_count > 1 else ""
        yield printable(f"    {finding.rule}{which}: {finding.text}")
    if more := len(others[_MAX_IN_SUMMARY:]):
        yield f"    and {more:,} more, which the JSON report has"


def series(loop: LoopSnapshot, totals: Totals) -> Iterator[Series]:
    for rule in RULES:
        yield Series("open_findings", sum(each.is_open and each.rule == rule for each in loop.findings), (rule,))

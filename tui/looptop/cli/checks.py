"""--max-lag and --fail-on. The last line of a failed build should be enough to act on."""

from collections.abc import Iterator

from looptop.cli.console import say
from looptop.cli.options import WatchOptions
from looptop.errors import UsageError
from looptop.formatting import millis
from looptop.model.cause import Cause
from looptop.model.news import FindingNews, News, WithdrawnNews
from looptop.model.report.needs import NEEDS, why_unchecked
from looptop.model.report.view import FullReport

CHECK_FAILED = 3

_NOTHING_CHECKED = 1
_MAX_FIRED = 1000


def check_sync_io_is_traced(options: WatchOptions, trace_sync_io: bool) -> None:
    """Only for commands that start the agent. A process that is attached to may be tracing already."""
    if "sync-io" in options.fail_on and not trace_sync_io:
        raise UsageError("--fail-on sync-io could never fire, since no call is traced. Add --trace-sync-io.")


class Checks:
    def __init__(self, options: WatchOptions) -> None:
        if options.detail == "off" and (blind := options.fail_on & NEEDS.keys()):
            raise UsageError(f"--fail-on {min(blind)} could never fire with --detail off. Leave out one of the two.")
        self._options = options
        self._fired: dict[object, FindingNews] = {}  # each rule's first finding, but every `stuck` (see `hear`)

    def hear(self, news: News) -> None:
        """A finding counts even if it has since cleared or been reset. Only a `stuck` can be withdrawn."""
        if isinstance(news, FindingNews | WithdrawnNews) and (rule := news.finding.rule) in self._options.fail_on:
            key = (news.loop_id, news.finding.key) if rule == "stuck" else rule
            if isinstance(news, WithdrawnNews):
                self._fired.pop(key, None)
            elif len(self._fired) < _MAX_FIRED:
                self._fired.setdefault(key, news)

    def exit_status(self, report: FullReport) -> int:
        """A check that failed outranks one that could not be made, and its sentence comes last."""
        unchecked, failed = list(self._why_unchecked(report)), [*self._fired_rules(report), *self._lag_over(report)]
        for sentence in (*unchecked, *failed):
            say(sentence)
        if failed:
            return CHECK_FAILED
        options = self._options
        saw_nothing = (options.fail_on and not report.loop_count) or (
            options.max_lag is not None and report.snapshot.worst_lag is None
        )
        return _NOTHING_CHECKED if unchecked or saw_nothing else 0

    def _why_unchecked(self, report: FullReport) -> Iterator[str]:
        options = self._options
        if (options.fail_on or options.max_lag) and options.warmup and report.loops and not report.overall.watched_s:
            yield "Nothing was checked, because no loop outlasted --warmup. Make the warm-up shorter."
        rules_by_reason: dict[str, list[str]] = {}
        for rule in sorted(options.fail_on):
            if why := why_unchecked(rule, report):
                rules_by_reason.setdefault(why, []).append(rule)
        for why, rules in rules_by_reason.items():
            yield f"--fail-on {','.join(rules)} could not be checked everywhere. {why}"
        if options.max_lag is not None and (reasons := report.why_unmeasured("agent")):
            yield f"--max-lag could not be checked everywhere. {reasons[0]}"

    def _fired_rules(self, report: FullReport) -> Iterator[str]:
        fired = {news.finding.rule: (news.pid, news.finding.text) for news in self._fired.values()}
        fired |= {each.rule: (each.pids[0], each.text) for each in reversed(report.findings)}
        for rule, (pid, text) in fired.items():
            if rule in self._options.fail_on:
                yield f"--fail-on {rule} fired in pid {pid}: {text}"

    def _lag_over(self, report: FullReport) -> Iterator[str]:
        limit, worst = self._options.max_lag, report.snapshot.worst_lag
        if limit is not None and worst is not None and worst >= limit:
            yield f"Lag reached {millis(worst)}, and --max-lag is {limit:g} ms.{_culprit(report, limit)}"


def _culprit(report: FullReport, limit: float) -> str:
    judged = (loop for loop in report.loops if loop.role != "worker")
    stalls = (stall for loop in judged for stall in loop.stalls if stall.cause is not Cause.SUSPENDED)
    longest = max(stalls, key=lambda stall: stall.duration, default=None)
    if longest is None or longest.duration < limit:
        return ""
    hint = " That was start-up, which --warmup SECONDS leaves out." if longest.startup else ""
    if longest.site is None:
        return f" The longest stall was {longest.cause}, with no line to blame.{hint}"
    return f" The longest stall was {'at' if longest.certainty == 'live' else 'probably at'} {longest.site.full}.{hint}"

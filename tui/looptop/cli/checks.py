"""--max-lag and --fail-on. The last line of a failed build should be enough to act on."""

from looptop.cli.console import say
from looptop.cli.options import WatchOptions
from looptop.errors import UsageError
from looptop.formatting import millis
from looptop.model.cause import Cause
from looptop.model.findings.finding import Finding
from looptop.model.news import FindingNews, News
from looptop.model.snapshot import Snapshot

CHECK_FAILED = 3

_NOTHING_CHECKED = 1
_NEED_DETAIL = {"spin", "stuck", "deadlock", "leak"}


def check_sync_io_is_traced(options: WatchOptions, trace_sync_io: bool) -> None:
    """For commands that start the agent. One that is attached to may have been started with the flag."""
    if "sync-io" in options.fail_on and not trace_sync_io:
        raise UsageError("--fail-on sync-io could never fire, since no call is traced. Add --trace-sync-io.")


class Checks:
    def __init__(self, options: WatchOptions) -> None:
        if options.detail == "off" and (blind := options.fail_on & _NEED_DETAIL):
            raise UsageError(f"--fail-on {min(blind)} could never fire with --detail off. Leave out one of the two.")
        self._options = options
        self._fired: dict[str, tuple[int, Finding]] = {}  # the first of each rule, and its PID

    def hear(self, news: News) -> None:
        """A finding counts even if it has cleared by the end, or the figures were reset."""
        if not isinstance(news, FindingNews) or news.finding.rule not in self._options.fail_on:
            return
        # `stuck` is withdrawn once a route turns out to be a long poll. Without a reset, it is there at the end.
        if news.finding.rule != "stuck" or self._options.has_dashboard:
            self._fired.setdefault(news.finding.rule, (news.pid, news.finding))

    def exit_status(self, snapshot: Snapshot) -> int:
        return max(self._check_lag(snapshot), self._check_findings(snapshot))

    def _check_findings(self, snapshot: Snapshot) -> int:
        rules = self._options.fail_on
        at_end = {each.rule: (loop.pid, each) for loop in snapshot.loops for each in loop.findings[::-1]}
        fired = {rule: found for rule, found in (self._fired | at_end).items() if rule in rules}
        for rule, (pid, finding) in fired.items():
            say(f"--fail-on {rule} fired in pid {pid}: {finding.text}")
        if fired:
            return CHECK_FAILED
        return _NOTHING_CHECKED if rules and not snapshot.loop_count else 0

    def _check_lag(self, snapshot: Snapshot) -> int:
        limit = self._options.max_lag
        if limit is None:
            return 0
        if snapshot.worst_lag is None:
            return _NOTHING_CHECKED
        if snapshot.worst_lag < limit:
            if self._options.warmup and not any(loop.lag.overall.expected for loop in snapshot.loops):
                say("--max-lag checked nothing, because no loop outlasted --warmup. Make the warm-up shorter.")
            return 0
        say(f"Lag reached {millis(snapshot.worst_lag)}, and --max-lag is {limit:g} ms.{_culprit(snapshot, limit)}")
        return CHECK_FAILED


def _culprit(snapshot: Snapshot, limit: float) -> str:
    judged = (loop for loop in snapshot.loops if loop.role != "worker")
    stalls = (stall for loop in judged for stall in loop.stalls.kept if stall.cause is not Cause.SUSPENDED)
    longest = max(stalls, key=lambda stall: stall.duration, default=None)
    if longest is None or longest.duration < limit:
        return f" Add --threshold {limit:g} to see the line." if 1 <= limit < snapshot.threshold else ""
    hint = " That was start-up, which --warmup SECONDS leaves out." if longest.startup else ""
    if longest.site is None:
        return f" The longest stall was {longest.cause}, with no line to blame.{hint}"
    return f" The longest stall was {'at' if longest.certainty == 'live' else 'probably at'} {longest.site.full}.{hint}"

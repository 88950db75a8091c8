"""One watch from start to exit status, with or without the dashboard."""

import os
import signal
import time
from contextlib import ExitStack
from typing import Self

from looptop.cli.console import say, say_lines
from looptop.cli.options import WatchOptions
from looptop.control.command import Command
from looptop.control.signals import RELAYED, STOPPING, Relay, Signals
from looptop.errors import LooptopError, UsageError
from looptop.formatting import millis
from looptop.model.cause import Cause
from looptop.model.report import Report
from looptop.model.settings import Settings
from looptop.model.snapshot import Snapshot
from looptop.monitor import Monitor
from looptop.outputs.report_file import ReportFile
from looptop.outputs.stream import Stream
from looptop.outputs.text import summary
from looptop.processes import sockets
from looptop.recording.file import RecordingFile
from looptop.target import Target

LAG_EXCEEDED = 3

_GRACE_S = 30
_GRACE_AFTER_DURATION_S = 2
_POLL_S = 0.05
_PATIENCE_S = 10


class Session:
    """Entering it checks all that can fail, before anything is started."""

    def __init__(self, options: WatchOptions, settings: Settings, relays: bool = False) -> None:
        self._options = options
        self._report = options.report and ReportFile(options.report)
        self._relays = relays
        self._signals = Signals(RELAYED if relays else STOPPING)
        self._stream = Stream()
        self._deadline = float("inf")
        self._began = False
        with ExitStack() as self._exits:
            self.monitor = Monitor(settings, self._open_recording(), can_save=options.has_dashboard)
            if not options.has_dashboard:
                self.monitor.subscribe(self._stream.put)
            self._serve_endpoints()
            self._exits = self._exits.pop_all()

    def __enter__(self) -> Self:
        self._exits.callback(sockets.sweep)
        self._exits.enter_context(self._signals)
        self._exits.enter_context(self.monitor)
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def watch(self, target: Target) -> int:
        self._began = True
        if self._options.duration is not None:
            self._deadline = time.monotonic() + self._options.duration
        try:
            if self._options.has_dashboard:
                from looptop.ui.show import show_dashboard

                show_dashboard(self.monitor, target, self._time_to_leave)
            else:
                self._follow(target)
        finally:
            # Before the command is ended: its shutdown is no part of the figures.
            report = self.monitor.finish()
            report_failure = self._write_report(report)
            self._stop(target)
        self._sum_up(report, target)
        status = self._judge(report.snapshot)
        if report_failure:
            say(report_failure)
        return target.exit_status() or status or int(report_failure is not None)

    def _open_recording(self) -> RecordingFile | None:
        path, report = self._options.record, self._options.report
        if path is None:
            return None
        if report and os.path.realpath(report) == os.path.realpath(path):
            raise UsageError(f"--record and --report both name {path}. Give each a file of its own.")
        file = RecordingFile(path)
        # If nothing was started, the same command must work the next time.
        self._exits.callback(lambda: None if self._began else file.remove())
        self._exits.callback(file.close)
        return file

    def _serve_endpoints(self) -> None:
        if self._options.listen:
            from looptop.outputs.endpoints import Endpoints

            endpoints = Endpoints(*self._options.listen, self.monitor)
            self._exits.callback(endpoints.close)
            if not self._options.listen[1]:
                self.monitor.tell(f"Serving {endpoints.url}/metrics and /healthz.")

    def _time_to_leave(self) -> bool:
        return time.monotonic() >= self._deadline or (bool(self._signals.received) and not self._relays)

    def _follow(self, target: Target) -> None:
        relay = Relay(target.process) if self._relays and isinstance(target, Command) else None
        patience_ends, kill_at = time.monotonic() + _PATIENCE_S, float("inf")
        if relay:
            self._exits.callback(relay.close)
        while not target.ending() and not self._time_to_leave():
            at = time.monotonic()
            while relay and self._signals.received:
                relay.pass_on(number := self._signals.received.popleft())
                if number == signal.SIGTERM:
                    kill_at = min(kill_at, at + self._grace(_GRACE_S))
            if at >= kill_at and isinstance(target, Command):
                target.kill()
            self._tell_news()
            if at >= patience_ends:
                patience_ends = float("inf")
                if not self.monitor.loop_count:
                    say(f"No event loop seen yet. {target.why_no_loop()}")
            time.sleep(_POLL_S)

    def _tell_news(self) -> None:
        for line in self._stream.take_lines():
            say(line)

    def _grace(self, usual_s: float) -> float:
        return usual_s if self._options.grace is None else self._options.grace

    def _stop(self, target: Target) -> None:
        grace = self._grace(_GRACE_AFTER_DURATION_S if time.monotonic() >= self._deadline else _GRACE_S)
        self._signals.received.clear()
        if isinstance(target, Command):
            target.hurry = lambda: signal.SIGINT in self._signals.received
        if target.quit_question and not target.ending():
            say(f"Ending {target.label}. It has {grace:g} s; press Ctrl+C to kill it now.")
        target.stop(grace)

    def _write_report(self, report: Report) -> str | None:
        try:
            if self._report:
                self._report.write(report)
        except LooptopError as error:
            return str(error)
        return None

    def _sum_up(self, report: Report, target: Target) -> None:
        snapshot = report.snapshot
        if self._options.has_dashboard:
            for notice in snapshot.notices:
                say(notice)
        else:
            self._tell_news()
        if snapshot.loops:
            say_lines(summary(report))
        elif not target.has_failed():
            say(f"No event loop was seen. {target.why_no_loop()}")

    def _judge(self, snapshot: Snapshot) -> int:
        limit = self._options.max_lag
        if limit is None:
            return 0
        if snapshot.worst_lag is None:
            return 1
        if snapshot.worst_lag < limit:
            if self._options.warmup and not any(loop.lag.overall.expected for loop in snapshot.loops):
                say("--max-lag checked nothing, because no loop outlasted --warmup. Make the warm-up shorter.")
            return 0
        say(f"Lag reached {millis(snapshot.worst_lag)}, and --max-lag is {limit:g} ms.{_culprit(snapshot, limit)}")
        return LAG_EXCEEDED


def _culprit(snapshot: Snapshot, limit: float) -> str:
    """The last line of a failed build should be enough to act on."""
    stalls = (stall for loop in snapshot.loops for stall in loop.stalls.kept if stall.cause is not Cause.SUSPENDED)
    longest = max(stalls, key=lambda stall: stall.duration, default=None)
    if longest is None or longest.duration < limit:
        return f" Add --threshold {limit:g} to see the line." if 1 <= limit < snapshot.threshold else ""
    if longest.site is None:
        return f" The longest stall was {longest.cause}, with no line to blame."
    return f" The longest stall was {'at' if longest.certainty == 'live' else 'probably at'} {longest.site.full}."

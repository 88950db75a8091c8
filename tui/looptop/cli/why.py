"""One short look at a process, or at a saved run, and the answer."""

import math
import os
import re
import time
from pathlib import Path

import click
from msgspec.structs import replace

from looptop.cli.console import print_out, say
from looptop.cli.help import WatchCommand
from looptop.cli.options import app_root_option, has_terminal, spell_roots, stuck_option, time_option
from looptop.cli.progress import StatusLine
from looptop.cli.saved_run import open_run
from looptop.cli.way_in import find_way_in, force_option, inject_option
from looptop.control.attached import AttachedTree
from looptop.control.signals import Signals
from looptop.errors import LooptopError, UsageError
from looptop.formatting import count, duration
from looptop.model.answer import is_firm, with_answer
from looptop.model.report.view import Report
from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.outputs.json_report import render_report
from looptop.outputs.why import render_why

_LOOK_EVERY_S = 0.1
_REPORT_COST_SHARE = 0.05  # with many workers a report takes long to make, so it is made less often


@click.command(cls=WatchCommand, short_help="Say what is wrong with a process, and leave.")
@click.argument("subject", metavar="PID|FILE", type=click.Path(readable=False))
@inject_option
@force_option
@click.option("--json", "as_json", is_flag=True, help="Print the whole report as JSON instead.")
@time_option("--duration", "s", 0.001, "Look for this long at most: 15 s by default.", default=15)
@stuck_option
@app_root_option
def why(
    subject: str, inject: bool, force: bool, as_json: bool, duration: float, stuck: float, app_root: tuple[Path, ...]
) -> int:
    """Look at a process and its children until the answer is firm, say what is wrong, and leave.

    FILE is a recording, a folder of them, or a JSON report. The exit status is 0 whatever is found.
    """
    remarks: list[str] = []
    status, looked_s = 0, None
    if re.fullmatch(r"[0-9]{1,9}", subject):
        way_in = find_way_in(int(subject), inject, can_ask=has_terminal())
        settings = Settings(app_roots=spell_roots(app_root, int(subject)), stuck_ms=stuck * 1000)
        with Signals() as signals, Monitor(settings) as monitor:
            monitor.look_closely()
            tree = AttachedTree(monitor, way_in, force)
            report, looked_s = _look(monitor, tree, signals, duration)
        remarks, status = tree.last_words, tree.exit_status()
    else:
        if not os.path.lexists(os.path.expanduser(subject)):
            raise LooptopError(
                f"{subject} is neither a PID nor a file. Check the path, or find the PID with looptop ps."
            )
        _refuse_live_options(subject)
        report, cut_notice = open_run(Path(subject))
        remarks += filter(None, [cut_notice])
        if not as_json and os.isatty(1):  # a terminal would show it twice
            report = replace(report, notices=tuple(each for each in report.notices if each != cut_notice))
    report = with_answer(report, looked_s)
    print_out(render_report(report) if as_json else render_why(report, looked_s, _terminal_width()))
    for remark in remarks:
        say(remark)
    return status


def _refuse_live_options(file: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") is click.core.ParameterSource.COMMANDLINE
        if is_given and option.name not in ("subject", "as_json"):
            raise UsageError(f"{option.opts[0]} is for a running process, and {file} is a file. Leave it out.")


def _look(monitor: Monitor, tree: AttachedTree, signals: Signals, limit_s: float) -> tuple[Report, float]:
    """Returns the report, and the seconds that it took. A signal ends it early, with what was seen until then."""
    began, reached_at = time.monotonic(), math.inf
    tree.wait_for_answer()
    try:
        with StatusLine() as status:
            while not (signals.received or tree.ending()) and (at := time.monotonic()) < began + limit_s:
                report = monitor.report()
                reached_at = reached_at if tree.is_attaching else min(reached_at, at)
                if at >= reached_at and is_firm(report, at - reached_at):
                    break
                status.show(_progress(report, tree.pid, at - began, limit_s), is_under_way=bool(report.loops))
                pause_s = max(_LOOK_EVERY_S, (time.monotonic() - at) / _REPORT_COST_SHARE)
                signals.sleep(min(pause_s, began + limit_s - time.monotonic()))
    finally:
        looked_s = time.monotonic() - began
        tree.stop_following()
        report = monitor.finish(lambda: None if tree.has_failed() else tree.why_no_loop())
        tree.stop(0)
    if not report.loops and tree.exit_status() and not tree.last_words:
        raise LooptopError(tree.failure or tree.why_no_loop())
    return report, looked_s


def _progress(report: Report, pid: int, spent_s: float, limit_s: float) -> str:
    time_spent = f"{spent_s:.0f} s of at most {duration(limit_s * 1000)}"
    if not report.loops:
        return " ".join([f"Attaching to {pid}: {time_spent}.", *report.notices[:1]])
    requests = count(report.overall.requests or 0, "request")
    return f"Looking at {count(report.loop_count, 'loop')}: {time_spent}, {requests} so far."


def _terminal_width() -> int | None:
    """None for a pipe or a file, where a line that is not wrapped can be searched for."""
    return os.get_terminal_size(1).columns or None if os.isatty(1) else None

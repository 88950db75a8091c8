from pathlib import Path

import click

from looptop.cli.checks import CHECK_FAILED
from looptop.cli.console import print_out, say
from looptop.cli.options import PATH
from looptop.cli.saved_run import open_run
from looptop.model.report.view import Report
from looptop.recording.stored import refusal


@click.command(short_help="Compare two runs: did the change help?")
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@click.option("--check", is_flag=True, help="Exit 3 if anything is worse.")
def diff(before: Path, after: Path, as_json: bool, check: bool) -> int:
    """Compare two runs. Each is a recording, a folder of them, or a JSON report."""
    from looptop.model.diff.verdict import compare_runs
    from looptop.outputs.diff import render_diff, render_diff_json

    compared = compare_runs(_read_run(before), _read_run(after))
    print_out((render_diff_json if as_json else render_diff)(compared))
    return CHECK_FAILED if check and compared.verdict in ("worse", "mixed") else 0


def _read_run(path: Path) -> Report:
    report, cut_notice = open_run(path)
    if cut_notice:
        say(f"{path}: {cut_notice}")
    if not any(loop.heartbeats.expected or loop.sites for loop in report.loops if loop.role != "worker"):
        raise refusal(path, "no event loop was measured in that run, so there is nothing to compare. Record it again")
    return report

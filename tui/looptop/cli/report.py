from pathlib import Path

import click

from looptop.cli.console import print_out, say
from looptop.cli.options import FORMATS, PATH
from looptop.cli.reports import Reports, real_path
from looptop.cli.saved_run import open_run
from looptop.errors import LooptopError, UsageError
from looptop.outputs.report_file import render


@click.command(short_help="Make a report from a recording.")
@click.argument("file", type=PATH)
@click.option("-o", "--output", type=PATH, multiple=True, metavar="OUT", help=f"Write it to: {FORMATS}.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
def report(file: Path, output: tuple[Path, ...], as_json: bool) -> int:
    """Make from a recording, a folder of them, or a JSON report, the report that the live run gave."""
    if output and as_json:
        raise UsageError("--json is for printing, and the ending of -o names the format. Give only one of them.")
    if real_path(file) in map(real_path, output):
        raise LooptopError(f"Cannot write the report to {file}: it is the run that is being read. Choose another path.")
    reports = Reports(output)
    made, cut_notice = open_run(file)
    reports.write(made)
    if not output:
        print_out(render(".json" if as_json else ".txt", made))
    for remark in filter(None, [*reports.remarks, cut_notice]):
        say(remark)
    return int(reports.has_failed)

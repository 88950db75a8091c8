import os
from pathlib import Path

import click

from looptop.cli.console import say
from looptop.cli.options import PATH
from looptop.cli.progress import reading_progress
from looptop.errors import LooptopError, UsageError
from looptop.outputs.report_file import ReportFile, render


@click.command(short_help="Make a report from a recording.")
@click.argument("file", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="OUT", help="Write it to a .html, .json, .folded or .txt file.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
def report(file: Path, output: Path | None, as_json: bool) -> int:
    """Make from a recording the report that the live run gave."""
    from looptop.recording.playback import Playback
    from looptop.recording.reader import Recording

    if output and as_json:
        raise UsageError("--json is for printing, and the ending of -o names the format. Give only one of them.")
    with Recording(file) as recording:
        if output and os.path.realpath(output) == os.path.realpath(file):
            raise LooptopError(f"Cannot write the report to {output}: it is the recording itself. Choose another path.")
        target = output and ReportFile(output)
        with reading_progress(recording.size) as advance:
            made = (playback := Playback(recording)).play_to_end(lambda played: advance(played.bytes_read))
    if target:
        target.write(made)
    else:
        click.echo(render(".json" if as_json else ".txt", made), nl=False)
    if playback.cut_notice:
        say(playback.cut_notice)
    return 0

from pathlib import Path

import click

from looptop.cli.console import print_out, say
from looptop.cli.importing import importing
from looptop.cli.options import PATH, has_terminal
from looptop.cli.progress import reading_progress
from looptop.control.signals import Signals
from looptop.errors import DashboardError, LooptopError
from looptop.outputs.text import render_text


@click.command(short_help="Play a recording in the dashboard.")
@click.argument("file", type=PATH)
def replay(file: Path) -> int:
    """Play a recording in the dashboard. Without a terminal, print its report."""
    from looptop.recording.player import Player
    from looptop.recording.reader import Recording

    with Recording(file) as recording:
        with reading_progress(recording.size) as advance:
            player = Player(recording, advance)
        if has_terminal():
            with importing():
                from looptop.ui.replay import show_replay

            with Signals() as signals:
                try:
                    show_replay(player, lambda: bool(signals.received))
                except DashboardError as error:
                    raise LooptopError(f"{error} looptop report reads the recording without it.") from None
        else:
            print_out(render_text(player.report))
    if player.cut_notice:
        say(player.cut_notice)
    return 0

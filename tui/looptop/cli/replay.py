from pathlib import Path

import click

from looptop.cli.console import say, say_lines
from looptop.cli.options import PATH, has_terminal
from looptop.cli.progress import reading_progress
from looptop.outputs.text import summary


@click.command()
@click.argument("file", type=PATH)
def replay(file: Path) -> int:
    """Play a recording in the dashboard. Without a terminal, print its summary."""
    from looptop.recording.player import Player
    from looptop.recording.reader import Recording

    with Recording(file) as recording:
        with reading_progress(recording.size) as advance:
            player = Player(recording, advance)
        if has_terminal():
            from looptop.ui.replay import show_replay

            show_replay(player)
    for notice in player.report.snapshot.notices:
        say(notice)
    say_lines(summary(player.report.snapshot))
    return 0

from pathlib import Path

import click

from looptop.cli.options import PATH, WatchOptions, watch_options
from looptop.cli.session import Session
from looptop.control.attached import Attached, find_socket
from looptop.errors import UsageError


@click.command()
@click.argument("pid", type=click.IntRange(1, 2**31 - 1), required=False)
@click.option("--socket", type=PATH, metavar="PATH", help="The agent's socket, instead of a PID.")
@watch_options
def attach(options: WatchOptions, pid: int | None, socket: Path | None) -> int:
    """Watch a running process that has the agent. Leaving never ends it."""
    if pid is not None and socket is None:
        socket = find_socket(pid)
    elif socket is None or pid is not None:
        raise UsageError("Say what to attach to: give either a PID or --socket PATH.")
    with Session(options, options.settings()) as session:
        return session.watch(Attached(session.monitor, socket))

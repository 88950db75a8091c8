from pathlib import Path
from typing import Annotated

import typer

from looptop.cli.options import WatchOptions, path_option, with_watch_options
from looptop.cli.session import Session
from looptop.control.attached import Attached, find_socket
from looptop.errors import UsageError


def _pid(given: str) -> int:
    if not (given.strip().isdecimal() and 0 < int(given[:20]) < 2**31):
        raise typer.BadParameter(f"{given!r} is not a process id.")
    return int(given)


@with_watch_options
def attach(
    options: WatchOptions,
    pid: Annotated[int | None, typer.Argument(parser=_pid, metavar="PID")] = None,
    socket: Annotated[Path | None, path_option("The agent's socket, instead of a PID.", "PATH")] = None,
) -> int:
    """Watch a running process that has the agent. Leaving never ends it."""
    if pid is not None and socket is None:
        socket = find_socket(pid)
    elif socket is None or pid is not None:
        raise UsageError("Say what to attach to: give either a PID or --socket PATH.")
    with Session(options, options.settings()) as session:
        return session.watch(Attached(session.monitor, socket))

import importlib
from pathlib import Path

import click

from looptop.cli.console import say
from looptop.cli.importing import importing
from looptop.cli.options import PATH, WatchOptions, watch_options
from looptop.cli.session import Session
from looptop.errors import LooptopError, UsageError
from looptop.processes.candidate import Access


class _Pid(click.IntRange):
    name = "PID; looptop ps lists them"


@click.command(short_help="Watch a running process and its children.")
@click.argument("pid", type=_Pid(1, 2**31 - 1), required=False)
@click.option("--inject", is_flag=True, help="Put an agent into the process and its children, where they have none.")
@click.option("--force", is_flag=True, help="Send Node.js SIGUSR1 even if the app's handlers cannot be checked.")
@click.option("--socket", type=PATH, metavar="PATH", help="An agent's socket, instead of a PID.")
@watch_options
def attach(options: WatchOptions, pid: int | None, inject: bool, force: bool, socket: Path | None) -> int:
    """Watch a running process and its children. Leaving never ends them."""
    from looptop.control.attached import AttachedSocket, AttachedTree, choose_way_in, find_process

    if socket is not None and pid is None:
        with Session(options, options.settings()) as session:
            return session.watch(AttachedSocket(session.monitor, socket))
    if pid is None or socket is not None:
        raise UsageError("Say what to attach to: give either a PID or --socket PATH.")
    root = find_process(pid)
    easiest = choose_way_in(root)
    if easiest.access is Access.INJECTABLE and not inject:
        inject = options.has_dashboard and click.confirm(easiest.consent_question(pid), err=True)
        if not inject:
            raise LooptopError(
                f"Cannot attach to {pid}: it has no agent. Add --inject to put one in, with a brief pause."
            )
    with Session(options, options.settings()) as session:
        tree = AttachedTree(session.monitor, root, inject, force)
        if options.has_dashboard:
            with importing():  # it takes about as long as an injection, so do both at once
                importlib.import_module("looptop.ui.app")
        tree.wait_for_answer()
        status = session.watch(tree)
    for sentence in tree.last_words:
        say(sentence)
    return status

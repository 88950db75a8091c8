import click

from looptop.cli.console import say
from looptop.cli.options import WatchOptions, runtime_option, trace_sync_io_option, watch_options
from looptop.cli.session import Session
from looptop.lab.catalogue import PYTHON_FOLDER
from looptop.lab.demo import Demo


@click.command()
@runtime_option
@watch_options
@trace_sync_io_option
def demo(options: WatchOptions, runtime: str, trace_sync_io: bool) -> int:
    """Watch a small HTTP server, and block its loop at the press of a key."""
    with Session(options, options.settings(PYTHON_FOLDER)) as session:
        server = Demo(session.monitor, runtime, trace_sync_io)
        if not options.has_dashboard:
            say(f"The demo server is at {server.url} (pid {server.process.pid}).")
        return session.watch(server)

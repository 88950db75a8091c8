import click

from looptop.cli.console import say
from looptop.cli.options import WatchOptions, trace_sync_io_option, watch_options
from looptop.cli.runtime import runtime_option
from looptop.cli.session import Session
from looptop.lab.demo import Demo
from looptop.lab.runtimes import RUNTIMES


@click.command()
@runtime_option
@watch_options
@trace_sync_io_option
def demo(options: WatchOptions, runtime: str, trace_sync_io: bool) -> int:
    """Watch a small HTTP server, and block its loop at the press of a key."""
    with Session(options, options.settings(RUNTIMES[runtime].folder)) as session:
        server = Demo(session.monitor, runtime, trace_sync_io)
        if not options.has_dashboard:
            say(f"The demo server is at {server.url} (pid {server.process.pid}).")
        return session.watch(server)

from looptop.cli.console import say
from looptop.cli.options import Runtime, TraceSyncIo, WatchOptions, with_watch_options
from looptop.cli.session import Session
from looptop.lab.catalogue import PYTHON_FOLDER
from looptop.lab.demo import Demo


@with_watch_options
def demo(options: WatchOptions, runtime: Runtime = "asyncio", trace_sync_io: TraceSyncIo = False) -> int:
    """Watch a small HTTP server, and block its loop at the press of a key."""
    with Session(options, options.settings(PYTHON_FOLDER)) as session:
        server = Demo(session.monitor, runtime, trace_sync_io)
        if not options.has_dashboard:
            say(f"The demo server is at {server.url} (pid {server.process.pid}).")
        return session.watch(server)

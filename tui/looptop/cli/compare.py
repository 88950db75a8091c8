import sys
from typing import Annotated

import typer

from looptop.cli.options import Runtime
from looptop.control.signals import Signals
from looptop.lab.catalogue import check_names, read_catalogue
from looptop.lab.compare import run_in_turn
from looptop.lab.demo import Demo
from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.outputs.json_report import render_runs
from looptop.sources import sockets

_DEFAULT = ["blocking", "chunked", "worker"]


def compare(
    scenarios: Annotated[list[str] | None, typer.Argument(parser=str, metavar="[SCENARIO]...")] = None,
    runtime: Runtime = "asyncio",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> int:
    """Run scenarios in turn and compare them. By default: blocking, chunked and worker."""
    from rich.console import Console
    from rich.progress import Progress

    from looptop.outputs.runs_table import runs_table

    names = scenarios or _DEFAULT
    check_names(names, read_catalogue())
    progress = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with Signals() as signals, Monitor(Settings()) as monitor, progress:
        server = Demo(monitor, runtime)
        try:
            finished = run_in_turn(monitor, server, names, lambda: bool(signals.received))
            runs = list(progress.track(finished, len(names), description="Running scenarios"))
        finally:
            server.stop(grace_s=2)
            sockets.sweep()
    if as_json:
        typer.echo(render_runs(runtime, runs), nl=False)
    else:
        Console().print(runs_table(runs, monitor.settings.threshold_ms))
    return int(any(run.error for run in runs))

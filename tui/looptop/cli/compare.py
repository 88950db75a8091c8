import sys

import click

from looptop.cli.options import json_option
from looptop.cli.runtime import runtime_option
from looptop.control.signals import Signals
from looptop.lab.catalogue import check_names, read_catalogue
from looptop.lab.compare import run_in_turn
from looptop.lab.demo import Demo
from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.outputs.json_report import render_runs
from looptop.sources import sockets

_DEFAULT = ["blocking", "chunked", "worker"]


@click.command()
@click.argument("scenarios", nargs=-1, metavar="[SCENARIO]...")
@runtime_option
@json_option
def compare(scenarios: tuple[str, ...], runtime: str, as_json: bool) -> int:
    """Run scenarios in turn and compare them. By default: blocking, chunked and worker."""
    from rich.console import Console
    from rich.progress import Progress

    from looptop.outputs.runs_table import runs_table

    names = list(scenarios) or _DEFAULT
    check_names(names, read_catalogue(runtime))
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
        click.echo(render_runs(runtime, runs), nl=False)
    else:
        Console().print(runs_table(runs, monitor.settings.threshold_ms))
    return int(any(run.error for run in runs))

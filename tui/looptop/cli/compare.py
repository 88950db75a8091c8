import os

import click

from looptop.cli.console import print_out
from looptop.cli.lab_options import load_option, runtime_option, scenarios_option, workers_option
from looptop.cli.options import json_option
from looptop.control.signals import Signals
from looptop.lab.catalogue import choose, read_catalogue
from looptop.lab.compare import interleaved, run_in_turn
from looptop.lab.demo import STUCK_S, Demo
from looptop.lab.runtimes import RUNTIMES
from looptop.model.lab.comparison import Rounds
from looptop.model.lab.view import Run
from looptop.model.settings import Settings
from looptop.monitor import Monitor
from looptop.outputs.json_report import render_runs
from looptop.processes import sockets

_DEFAULT = "blocking", "chunked", "worker"
_MAX_ROUNDS = 15


def _parse_value(given: str) -> tuple[str, float]:
    name, _, value = given.partition("=")
    try:
        return name.strip().replace("-", "_"), float(value)
    except ValueError:
        raise ValueError(f"{given!r} is not NAME=NUMBER, such as work_ms=500.") from None


@click.command(short_help="Run scenarios without the dashboard, and print a table.")
@click.argument("names", nargs=-1, metavar="[SCENARIO]...")
@runtime_option
@click.option("--set", "values", type=_parse_value, multiple=True, metavar="NAME=NUMBER", help="Set a parameter.")
@click.option(
    "--rounds", type=click.IntRange(1, _MAX_ROUNDS), default=3, metavar="N", help="Run each this often: 3 by default."
)
@load_option
@workers_option
@scenarios_option
@json_option
def compare(
    names: tuple[str, ...],
    runtime: str,
    values: tuple[tuple[str, float], ...],
    rounds: int,
    load: int,
    workers: int,
    folders: tuple[str, ...],
    as_json: bool,
) -> int:
    """Run scenarios in turn and compare them. One name brings its partner. By default: blocking, chunked, worker."""
    from rich.console import Console
    from rich.progress import Progress

    from looptop.outputs.runs_table import comparison

    asks = choose(names or _DEFAULT, dict(values), read_catalogue(runtime, folders))
    progress = Progress(console=Console(stderr=True), transient=True, disable=not os.isatty(2))
    settings = Settings(app_roots=(str(RUNTIMES[runtime].folder), *folders), stuck_ms=STUCK_S * 1000)
    order = interleaved(len(asks), rounds)
    runs: list[list[Run]] = [[] for _ in asks]
    with Signals() as signals, Monitor(settings) as monitor, progress:
        server = Demo(monitor, runtime, folders=folders, workers=workers)
        try:
            finished = run_in_turn(monitor, server, [asks[at] for at in order], lambda: bool(signals.received), load)
            for at, run in zip(progress.track(order, description="Running scenarios"), finished, strict=True):
                runs[at].append(run)
                if all(runs) and any(each[-1].error for each in runs):  # more rounds would say no more
                    break
            snapshot = monitor.snapshot()
        finally:
            server.stop(grace_s=2)
            sockets.sweep()
    results = [Rounds(each) for each in runs]
    if as_json:
        print_out(render_runs(runtime, results, snapshot))
    else:
        Console().print(comparison(results, [ask.scenario for ask in asks], snapshot))
    return int(any(each.typical.error for each in results))

import click

from looptop.cli.options import FOLDER
from looptop.lab.catalogue import own_folders
from looptop.lab.runtimes import RUNTIMES

MAX_WORKERS = 16

runtime_option = click.option(
    "--runtime",
    type=click.Choice(list(RUNTIMES), case_sensitive=False),
    default="asyncio",
    help="The kind of event loop.",
)
scenarios_option = click.option(
    "--scenarios",
    "folders",
    type=FOLDER,
    multiple=True,
    metavar="DIR",
    callback=lambda _context, _option, given: own_folders(given),
    help="Add your own scenario files.",
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(1, MAX_WORKERS),
    default=1,
    metavar="N",
    help="Serve from this many processes, which share one socket.",
)
load_option = click.option(
    "--load",
    type=click.IntRange(0, 2000),
    default=0,
    metavar="RATE",
    help="Send the demo server this many requests a second.",
)

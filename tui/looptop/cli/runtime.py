import click

from looptop.lab.runtimes import RUNTIMES

runtime_option = click.option(
    "--runtime",
    type=click.Choice(list(RUNTIMES), case_sensitive=False),
    default="asyncio",
    help="The kind of event loop.",
)

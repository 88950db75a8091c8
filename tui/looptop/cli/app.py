"""The commands under one name, and errors as single sentences."""

import signal
from typing import Annotated

import typer

from looptop import __version__
from looptop.cli import attach, compare, demo, run
from looptop.cli.console import say
from looptop.errors import LooptopError

app = typer.Typer(rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
app.command()(demo.demo)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(attach.attach)
app.command()(compare.compare)


@app.callback(invoke_without_command=True)
def looptop(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """top for event loops: is the loop blocked, by which line, and why?"""
    if version:
        typer.echo(f"looptop {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def run_app(arguments: list[str]) -> int:
    try:
        return int(app(arguments, prog_name="looptop", standalone_mode=False) or 0)
    except LooptopError as error:
        say(str(error))
        return error.exit_status
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "looptop")
        message = " ".join(error.format_message().split())
        say(f"{message}{'' if message.endswith(('.', '?', '?)')) else '.'} See {command} --help.")
        return error.exit_code
    except (KeyboardInterrupt, typer.Abort):
        return 128 + signal.SIGINT

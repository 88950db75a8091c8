import click

from looptop.cli.console import print_out
from looptop.cli.options import json_option


@click.command(short_help="List the processes that can be watched.")
@json_option
def ps(as_json: bool) -> int:
    """List Python and Node.js processes, and whether each can be watched. No process is touched."""
    from looptop.outputs.process_list import render_json, render_table
    from looptop.processes.discovery import list_candidates

    print_out((render_json if as_json else render_table)(list_candidates()) + "\n")
    return 0

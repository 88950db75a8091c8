import shlex
from pathlib import Path

import click

from looptop.cli.options import PATH
from looptop.errors import LooptopError, reason
from looptop.formatting import printable

_HOW_TO_START = """\
Wrote both agents to {package}. They need nothing else installed.

Start them with no change to the program, through its environment:
  PYTHONPATH={python_boot}
  NODE_OPTIONS={node_options}

Or in code:
  import looptop_agent; looptop_agent.start()    # with {folder} on sys.path
  require({node!r}).start()

In an image, use the path that you copy them to. Then: looptop attach PID"""


@click.command(short_help="Write both agents into a folder, for an image.")
@click.argument("folder", type=PATH, metavar="DIR")
def agent(folder: Path) -> int:
    """Write both agents into DIR, for an image or another environment."""
    from looptop.control.agent_files import write_agents

    try:
        package = write_agents(folder.absolute())
    except OSError as error:
        raise LooptopError(f"Cannot write the agents to {folder}: {reason(error)}. Choose another folder.") from None
    text = _HOW_TO_START.format(
        package=package,
        folder=package.parent,
        node=str(package / "node"),
        python_boot=shlex.quote(str(package / "boot")),
        node_options=shlex.quote(f'--require "{package / "node" / "boot.js"}"'),
    )
    click.echo("\n".join(map(printable, text.split("\n"))))
    return 0

"""The command line: one thin module for each command."""

import sys

from looptop.cli.importing import importing


def main() -> None:
    if sys.platform == "win32":
        sys.exit("looptop: Windows is not supported, since looptop needs Unix sockets and signals. Run it in WSL.")
    with importing():
        from looptop.cli.app import run_app

    sys.exit(run_app(sys.argv[1:]))

import sys
from contextlib import suppress

from looptop.formatting import printable


def say(text: str) -> None:
    """One line on stderr, since stdout is the command's."""
    say_lines(printable(text))


def say_lines(text: str) -> None:
    """For text that is already printable."""
    with suppress(OSError):  # a closed terminal or pipe must not cost the report
        sys.stderr.write(f"looptop: {text}\n")
        sys.stderr.flush()

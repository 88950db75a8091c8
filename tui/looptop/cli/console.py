import sys
from contextlib import suppress

from looptop.errors import LooptopError, reason
from looptop.formatting import printable


def print_out(text: str) -> None:
    """Writes to stdout. A reader that has left, as `head` does, is no error."""
    try:
        with open(1, "w", encoding="utf-8", closefd=False) as stdout:  # sys.stdout would fail again at exit
            stdout.write(text)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise LooptopError(f"Cannot write to stdout: {reason(error)}. Send it somewhere else.") from None


def say(text: str) -> None:
    """Writes one line to stderr, since stdout belongs to the watched command, or to a report."""
    say_lines(printable(text))


def say_lines(text: str) -> None:
    """Like `say`, but the text may have several lines, and must already be printable."""
    if sys.stderr is None:  # looptop was started with it closed
        return
    with suppress(OSError):  # a closed terminal or pipe must not cost the report
        sys.stderr.write(f"looptop: {text}\n")
        sys.stderr.flush()

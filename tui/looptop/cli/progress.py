import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from looptop.cli.console import say

_QUICK_BYTES = 256 * 1024
_LOGGED_EVERY_S = 5
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def reading_progress(size: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the bytes read so far. The bar is shown on a terminal, for a long recording."""
    if size < _QUICK_BYTES or not os.isatty(2):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task("Reading the recording", total=size)
        yield lambda done: progress.update(task, completed=done)


class StatusLine:
    """On stderr. A terminal gets one line that changes and then goes, and a log gets a new line now and then."""

    def __init__(self) -> None:
        self._is_terminal = os.isatty(2) and os.environ.get("TERM") != "dumb"
        self._shown = ""
        self._logged_at = time.monotonic()
        self._was_under_way = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_terminal:
            self._draw("")

    def show(self, text: str, is_under_way: bool) -> None:
        """A log's first line waits until the work is under way, or 5 s, so that an early error stands alone."""
        if self._is_terminal:
            self._draw(text[: (os.get_terminal_size(2).columns or 80) - 1])
        elif (is_under_way and not self._was_under_way) or time.monotonic() >= self._logged_at + _LOGGED_EVERY_S:
            self._logged_at, self._was_under_way = time.monotonic(), is_under_way
            say(text)

    def _draw(self, text: str) -> None:
        if text != self._shown:
            self._shown = text
            with suppress(OSError):
                os.write(2, (_ERASE_LINE + text).encode())

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUICK_BYTES = 256 * 1024


@contextmanager
def reading_progress(size: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the bytes read so far. The bar is shown on a terminal, for a long recording."""
    if size < _QUICK_BYTES or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task("Reading the recording", total=size)
        yield lambda done: progress.update(task, completed=done)

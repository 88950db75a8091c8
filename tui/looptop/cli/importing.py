import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Turns the collector off for a large import, which makes no garbage but would spend a fifth of its time in it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

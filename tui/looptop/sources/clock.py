import time


def now() -> float:
    """Milliseconds on the clock that events carry."""
    return time.monotonic() * 1000

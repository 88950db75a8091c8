import time


def now() -> float:
    """Milliseconds on the clock that events carry. Finer digits would only fill recordings with noise."""
    return round(time.monotonic() * 1000, 2)

import math
import time


def add_roots(steps: int) -> int:
    total = 0
    for n in range(steps):
        total += math.isqrt(n)
    return total


def spin(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass

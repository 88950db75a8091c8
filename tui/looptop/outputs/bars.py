"""Bars made of block characters. A value above zero always gets at least the thinnest mark."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

_ACROSS = " ▏▎▍▌▋▊▉█"
_UPWARDS = " ▁▂▃▄▅▆▇█"


def bar(share: float, width: int) -> str:
    eighths = min(math.ceil(share * width * 8), width * 8)
    return ("█" * (eighths // 8) + _ACROSS[eighths % 8].strip()).ljust(width)


def cells(values: Sequence[float], width: int) -> list[int]:
    """Shares out the width in whole cells."""
    total = sum(values) or 1
    edges = [round(each * width / total) for each in accumulate(values, initial=0.0)]
    return [right - left for left, right in pairwise(edges)]


def columns(shares: Sequence[float], height: int) -> list[str]:
    """The rows of upright bars, top first."""
    eighths = [math.ceil(share * height * 8) for share in shares]
    return ["".join(_UPWARDS[min(max(each - row * 8, 0), 8)] for each in eighths) for row in reversed(range(height))]

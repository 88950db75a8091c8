"""The only module that uses plotext."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

DOTS_A_CELL = 2

_plotext: Any = None


def load() -> None:
    """It is slow to import, so the app does this in a thread, after the first frame."""
    global _plotext
    plotext = importlib.import_module("plotext")
    plotext.terminal.limit(False, False)
    _plotext = plotext


def is_loaded() -> bool:
    return _plotext is not None


def area(shares: Sequence[float | None], height: int) -> list[str]:
    """Rows of a filled chart, top first, with two values to a cell. A share of 1 reaches the top."""
    width = len(shares) // DOTS_A_CELL
    # plotext aborts the whole process on a NaN, or on a point far beyond the limits.
    points = [(x + 0.5, min(max(y, 0.001), 0.999)) for x, y in enumerate(shares) if y is not None and math.isfinite(y)]
    if not points or not is_loaded() or width < 2 or height < 2:
        return [" " * width] * height
    figure = _plotext.figure
    figure.clear()
    figure.plot_size(width, height)
    figure.axes(False)
    figure.ruler("x").lim(0, len(shares)).alignment(lim="edge").ticks([])
    figure.ruler("y").lim(0, 1).alignment(lim="edge").ticks([])
    signal = figure.signal([x for x, _ in points], [y for _, y in points], marker="hd")
    signal.fillx()
    figure.draw(signal)
    return str(figure.build().string(colorless=True)).split("\n")[:height]

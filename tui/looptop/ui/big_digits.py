"""Figures three rows high, for the back of the room."""

from rich.segment import Segment
from rich.style import Style

from looptop.ui.rows import Row

_GLYPHS = {
    "0": ("▄▄▄", "█ █", "█▄█"),
    "1": ("▄▄ ", " █ ", "▄█▄"),
    "2": ("▄▄▄", "▄▄█", "█▄▄"),
    "3": ("▄▄▄", " ▄█", "▄▄█"),
    "4": ("▄ ▄", "█▄█", "  █"),
    "5": ("▄▄▄", "█▄▄", "▄▄█"),
    "6": ("▄▄▄", "█▄▄", "█▄█"),
    "7": ("▄▄▄", "  █", "  █"),
    "8": ("▄▄▄", "█▄█", "█▄█"),
    "9": ("▄▄▄", "█▄█", "▄▄█"),
    ".": (" ", " ", "▄"),
    "–": ("   ", "▄▄▄", "   "),
}


def big(number: str, unit: str, style: Style) -> list[Row]:
    rows = [[Segment(" ".join(_GLYPHS[glyph][row] for glyph in number), style)] for row in range(3)]
    for row, text in zip(rows, (" " * len(unit), " " * len(unit), unit), strict=True):
        row.append(Segment(f" {text}", style + Style(bold=True)))
    return rows

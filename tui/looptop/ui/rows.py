"""Rows of styled text. They are Rich segments, so nothing in them is ever read as markup."""

import textwrap
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.renderables.digits import Digits

Row = list[Segment]


def width_of(row: Row) -> int:
    return sum(cell_len(segment.text) for segment in row)


def gap(width: int) -> Segment:
    return Segment(" " * width)


def fit(text: str, width: int) -> str:
    """Pads or shortens the text to exactly this width."""
    if cell_len(text) > width > 0:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, max(width, 0))


def column(text: str, width: int) -> str:
    """Like `fit`, but the last cell is always a space, to separate it from the next column."""
    return fit(text, width - 1) + " " if width else ""


def place_column(place: str, width: int) -> str:
    """As `column`, but it is the file's name that is cut, so that the line number still shows."""
    name, colon, line = place.rpartition(":")
    return column(fit(name, max(width - len(line) - 2, 1)).rstrip() + colon + line, width)


def fit_route(route: str, width: int) -> str:
    """As `fit`, but a long route loses its first segments, since routes differ most at their ends.

    One segment that is a word always stays, since "…/{id}" could be any route.
    """
    verb, _, path = route.partition(" ")
    segments = path.split("/")
    last_word = max((index for index, segment in enumerate(segments) if segment[:1].isalnum()), default=0)
    shorter = (f"{verb} …/{'/'.join(segments[dropped:])}" for dropped in range(1, last_word + 1))
    return fit(next((each for each in (route, *shorter) if cell_len(each) <= width), route), width)


def route_column(route: str, width: int) -> str:
    return fit_route(route, width - 1) + " " if width else ""


def clip(row: Row, width: int) -> Row:
    if width_of(row) <= width:
        return row
    return [*Segment.adjust_line_length(row, max(width - 1, 0)), Segment("…", row[-1].style)]


def spread(left: Row, right: Row, width: int) -> Row:
    """Puts one row at each end of the width. The right one is left out if there is no room for both."""
    room = width - width_of(left) - width_of(right)
    return [*left, gap(room), *right] if room >= 1 else clip(left, width)


def centre(row: Row, width: int) -> Row:
    return [gap((width - width_of(row)) // 2), *row]


def join(parts: Iterable[Row], width: int, between: int = 2) -> Row:
    """As many of the parts as fit."""
    row: Row = []
    for part in parts:
        longer = [*row, gap(between), *part] if row else part
        if width_of(longer) <= width:
            row = longer
    return row


def flow(parts: Iterable[Row], width: int, between: int = 2) -> list[Row]:
    """All of the parts, on as many rows as they need."""
    rows: list[Row] = []
    for part in parts:
        if rows and width_of(rows[-1]) + between + width_of(part) <= width:
            rows[-1] += [gap(between), *part]
        else:
            rows.append([*part])
    return rows


def large_number(number: str, unit: str, style: Style) -> list[Row]:
    """Three rows high, to be read from the back of a room."""
    style += Style(bold=True)
    drawn = [each.text for each in Digits(number.replace("–", "-")).render(style) if isinstance(each, Segment)]
    lines = [text.replace("•", "▪") for text in drawn if text != "\n"]
    return [[Segment(f"{line} {unit if line is lines[-1] else ' ' * len(unit)}", style)] for line in lines]


def paragraph(text: str, style: Style, width: int) -> list[Row]:
    return [[Segment(line, style)] for line in textwrap.wrap(text, max(width, 1))]


def middle(rows: list[Row], width: int, height: int) -> list[Row]:
    return [*([] for _ in range((height - len(rows)) // 2)), *(centre(row, width) for row in rows)]


def restyle(row: Row, style: Style, width: int) -> Row:
    """Pads the row to the width, and puts `style` under all of it."""
    padded = [*clip(row, width), gap(width - width_of(row))]
    return [Segment(segment.text, style + segment.style if segment.style else style) for segment in padded]


def place_labels(labels: Iterable[tuple[int, str, Style]], width: int) -> Row:
    """Each label centred on its column, or close by. Earlier labels win where two would touch."""
    placed: list[tuple[int, str, Style]] = []
    for column, text, style in labels:
        wanted = min(max(column - len(text) // 2, 0), width - len(text))
        for start in sorted(range(wanted - len(text) // 2, wanted + len(text) // 2 + 1), key=lambda s: abs(s - wanted)):
            clear = all(start + len(text) < at or at + len(other) < start for at, other, _ in placed)
            if clear and 0 <= start <= width - len(text):
                placed.append((start, text, style))
                break
    row: Row = []
    for start, text, style in sorted(placed, key=lambda label: label[0]):
        row += [gap(start - width_of(row)), Segment(text, style)]
    return row


def runs_of(cells: Iterable[tuple[str, Style | None]]) -> Row:
    # By identity, since comparing two styles is slow.
    runs = (list(run) for _, run in groupby(cells, key=lambda cell: id(cell[1])))
    return [Segment("".join([text for text, _ in run]), run[0][1]) for run in runs]


@lru_cache(maxsize=256)
def clickable(style: Style, action: str) -> Style:
    return style + Style(meta={"action": action})

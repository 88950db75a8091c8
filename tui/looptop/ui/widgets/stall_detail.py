import os
import re
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from looptop.model.events import Excerpt
from looptop.model.snapshot import Origin, Place, Stall
from looptop.outputs.bars import bar
from looptop.outputs.text import owner, within
from looptop.ui.palette import Palette
from looptop.words import duration, printable

_SIDE_BY_SIDE = 130
_HERE = os.environ.get("PWD", "\0").rstrip("/") + "/"
_INSTALLED_IN = re.compile(r"^.*/(?:site-packages/|dist-packages/|node_modules/|(?=python3\.\d+t?/))")


class StallDetail(VerticalScroll):
    """One stall: its evidence and advice, the source around its line, and its stack."""

    BORDER_TITLE = "Detail"

    _shown: object = None

    def compose(self) -> ComposeResult:
        yield Static()

    def show_stall(self, stall: Stall | None, palette: Palette) -> None:
        wanted = stall, palette, self.size
        if wanted != self._shown:
            self._shown = wanted
            self.query_one(Static).update(self._describe(stall, palette) if stall else "")

    def _describe(self, stall: Stall, palette: Palette) -> RenderableType:
        wide = self.size.width >= _SIDE_BY_SIDE
        context = max((self.size.height - 8) // (2 if wide else 3), 2)
        source = Group(*_source(stall.excerpt, context, palette)) if stall.excerpt else ""
        trace = Group(*_split(stall, palette), *_stack(stall, palette))
        if not wide:
            return Group(_account(stall, palette), source, trace)
        sides = Table.grid(expand=True)
        sides.add_column(ratio=1)
        sides.add_column(ratio=1)
        sides.add_row(source, Padding(trace, (0, 0, 0, 3)))
        return Group(_account(stall, palette), sides)


def _nearby(file: str) -> str:
    """As the user would type it."""
    return printable(file.removeprefix(_HERE))


def folder_of(place: Place) -> str:
    """For a library, its package says more than where it is installed."""
    file = place.file if place.origin is Origin.APP else _INSTALLED_IN.sub("", place.file)
    return _nearby(file).rpartition("/")[0]


def _account(stall: Stall, palette: Palette) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style=palette.muted, no_wrap=True)
    table.add_column(overflow="fold")
    if stall.site:
        guess = "" if stall.certainty == "live" else "  a guess, taken as the stall ended"
        who = f"  {owner(stall)}" if owner(stall) else ""
        table.add_row(
            "Site",
            Text.assemble(
                (f"{_nearby(stall.site.file)}:{stall.site.line} in {printable(stall.site.function)}", palette.accent),
                (who, palette.muted),
                (guess, palette.warn),
            ),
        )
    length = duration(stall.duration) + ("" if stall.ended else " so far")
    table.add_row(
        "Evidence", Text.assemble((f"{stall.cause}, {length}", palette.bad + palette.strong), f": {stall.evidence}")
    )
    if inside := within(stall):
        table.add_row("In", Text(inside))
    table.add_row("Advice", Text(stall.advice, palette.good))
    return table


def _source(excerpt: Excerpt, context: int, palette: Palette) -> Iterator[Text]:
    yield Text()
    if excerpt.problem:
        yield Text(printable(excerpt.problem), palette.warn)
    code = "\n".join(printable(line.expandtabs(4)) for line in excerpt.lines)
    lexer = Syntax.guess_lexer(excerpt.file)
    lines = (
        Syntax(code, lexer, theme=palette.syntax, background_color="default").highlight(code).split(allow_blank=True)
    )
    for number, line in enumerate(lines[: len(excerpt.lines)], excerpt.first_line):
        if abs(number - excerpt.line) <= context:
            blamed = number == excerpt.line
            row = Text(f"{'▶' if blamed else ' '}{number:>5}  ", no_wrap=True, overflow="ellipsis")
            row.stylize(palette.bad + palette.strong if blamed else palette.muted)
            start = len(row)
            row.append(line.plain)
            for span in line.spans:  # the colours alone, so that the theme's background shows
                if not isinstance(span.style, str):
                    row.stylize(palette.plain.from_color(span.style.color), start + span.start, start + span.end)
            if blamed:
                row.stylize(palette.chosen + palette.strong)
            yield row


def _split(stall: Stall, palette: Palette) -> Iterator[Text]:
    if len(stall.split) > 1:
        yield Text("\nTime by line", palette.muted)
        for place, ms in stall.split:
            yield Text.assemble(f"{duration(ms):>8} ", (bar(ms / stall.duration, 12), palette.bad), f" {place.short}")


def _stack(stall: Stall, palette: Palette) -> Iterator[Text]:
    if stall.stack:
        yield Text("\nStack, innermost first", palette.muted)
    for place in stall.stack:
        own = place.origin is Origin.APP
        mark = "▶" if place == stall.site else "•" if own else " "
        name = f"{mark} {place.short}", palette.accent if own else palette.muted
        yield Text.assemble(name, (f"  {folder_of(place)}", palette.faint), no_wrap=True, overflow="ellipsis")

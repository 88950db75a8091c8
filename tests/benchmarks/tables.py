"""What it costs to keep a table of changing rows on screen, with RowList and with Textual's DataTable."""

import asyncio
import time
from types import SimpleNamespace

from rich.segment import Segment
from rich.text import Text
from textual.app import App
from textual.widgets import DataTable

from looptop.ui.palette import DARK
from looptop.ui.widgets.row_list import RowList
from tests.benchmarks._measure import show

ROWS, COLUMNS, FRAMES = 200, 6, 20


def cells(row, frame):
    return [f"{row * column + frame:>12}" for column in range(COLUMNS)]


class Rows(RowList):
    def items(self, view):
        return range(ROWS)

    def key(self, item):
        return item

    def header(self, view, width):
        return ""

    def row(self, item, view, width):
        return [Segment(cell, DARK.good) for cell in cells(item, view.snapshot.now)]


def update_row_list(table, frame):
    table.show(SimpleNamespace(palette=DARK, snapshot=SimpleNamespace(now=frame)), at_once=True)


def update_data_table(table, frame):
    if not table.columns:
        table.add_columns(*((str(column), str(column)) for column in range(COLUMNS)))
        for row in range(ROWS):
            table.add_row(*cells(row, frame), key=str(row))
    for row in range(ROWS):
        for column, cell in enumerate(cells(row, frame)):
            table.update_cell(str(row), str(column), Text(cell, DARK.good))


async def cpu_ms_a_frame(kind, update):
    async with App().run_test(size=(120, 40)) as pilot:
        await pilot.app.mount(table := kind())
        table.styles.height = 40
        for frame in range(-1, FRAMES):
            if frame == 0:
                began = time.process_time()
            update(table, frame)
            await asyncio.sleep(0.08)
        return (time.process_time() - began) * 1000 / FRAMES


def main():
    for name, kind, update in (("RowList", Rows, update_row_list), ("DataTable", DataTable, update_data_table)):
        show(
            f"{name}: CPU for a frame of {ROWS} rows",
            [asyncio.run(cpu_ms_a_frame(kind, update)) for _ in range(2)],
            "ms",
        )

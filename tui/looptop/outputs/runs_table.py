"""The table that `looptop compare` prints."""

from rich.table import Table
from rich.text import Text

from looptop.model.snapshot import Run
from looptop.outputs.bars import bar
from looptop.words import millis, percent, printable

_BAR_WIDTH = 16


def runs_table(runs: list[Run], threshold_ms: float) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for title in ("scenario", "total", "max lag", "", "beats", "ELU", "result"):
        table.add_column(title, justify="left" if title in ("scenario", "", "result") else "right", overflow="fold")
    lags = [run.figures.lag.max if run.figures.lag else None for run in runs]
    longest = max(filter(None, lags), default=1)
    for run, lag in zip(runs, lags, strict=True):
        table.add_row(
            Text(printable(run.scenario), "bold"),
            millis(run.total),
            millis(lag),
            Text(bar((lag or 0) / longest, _BAR_WIDTH), "red" if (lag or 0) >= threshold_ms else "green"),
            f"{run.figures.seen}/{run.figures.expected}",
            percent(run.figures.elu),
            Text(printable(run.error or run.result or ""), "red" if run.error else ""),
        )
    return table

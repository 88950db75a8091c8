"""What `looptop compare` prints."""

from collections.abc import Iterator

from rich.console import Group
from rich.table import Table
from rich.text import Text

from looptop.formatting import millis, percent, printable
from looptop.model.lab.comparison import compare_runs, stalls_during
from looptop.model.lab.view import Run
from looptop.model.snapshot import Snapshot
from looptop.outputs.bars import bar
from looptop.scenario import Scenario

_BAR_WIDTH = 16


def comparison(runs: list[Run], scenarios: list[Scenario], snapshot: Snapshot) -> Group:
    notes = [*_details(runs, snapshot), *_comparisons(runs, scenarios, snapshot.threshold)]
    return Group(_table(runs, snapshot.threshold), *notes)


def _details(runs: list[Run], snapshot: Snapshot) -> Iterator[Text]:
    for run in runs:
        stalls = stalls_during(run, snapshot)
        lines = [*(f"{millis(each.duration)} stall: {each.cause}  {each.where}".rstrip() for each in stalls[:1])]
        if lines := [*lines, *map(printable, run.output), *([f"✗ {printable(run.error)}"] if run.error else [])]:
            yield Text(f"\n{printable(run.scenario)}", "bold")
            yield from (Text(f"  {line}") for line in lines)


def _comparisons(runs: list[Run], scenarios: list[Scenario], threshold_ms: float) -> Iterator[Text]:
    """Each run against the nearest earlier one that is its partner."""
    sentences = []
    for at, scenario in enumerate(scenarios):
        for before in reversed(range(at)):
            if scenario.partner == scenarios[before].name or scenarios[before].partner == scenario.name:
                sentences.append(compare_runs(runs[before], runs[at], threshold_ms))
                break
    if any(sentences):
        yield Text("\n" + "\n".join(map(printable, filter(None, sentences))))


def _table(runs: list[Run], threshold_ms: float) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    requests = ["request p99"] if any(run.requests for run in runs) else []
    for title in ("scenario", "total", "max lag", "", "beats", "ELU", *requests, "result"):
        table.add_column(
            title,
            justify="left" if title in ("scenario", "", "result") else "right",
            no_wrap=title != "result",
            overflow="fold",
        )
    lags = [run.figures.lag.max if run.figures.lag else None for run in runs]
    longest = max(filter(None, lags), default=1)
    for run, lag in zip(runs, lags, strict=True):
        table.add_row(
            Text(printable(run.scenario), "bold"),
            millis(run.total),
            millis(lag),
            Text(
                bar((lag or 0) / longest, _BAR_WIDTH // (2 if requests else 1)),
                "red" if (lag or 0) >= threshold_ms else "green",
            ),
            f"{run.figures.seen}/{run.figures.expected}",
            percent(run.figures.elu),
            *(millis(run.requests.p99 if run.requests else None) for _ in requests),
            Text("failed", "red") if run.error else Text(printable(run.result or "")),
        )
    return table

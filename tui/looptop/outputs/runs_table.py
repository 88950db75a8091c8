"""What `looptop compare` prints."""

from collections.abc import Iterator
from itertools import combinations

from rich.console import Group
from rich.table import Table
from rich.text import Text

from looptop.formatting import millis, percent, printable
from looptop.model.findings.finding import in_route
from looptop.model.lab.comparison import Rounds, Spread, compare_rounds, speed_change, stalls_during
from looptop.model.snapshot import Snapshot
from looptop.outputs.bars import bar
from looptop.outputs.topics.stalls import delayed_words
from looptop.scenario import Scenario

_BAR_WIDTH = 12


def comparison(results: list[Rounds], scenarios: list[Scenario], snapshot: Snapshot) -> Group:
    notes = [*_method(results), *_details(results, snapshot), *_comparisons(results, scenarios, snapshot.threshold)]
    return Group(_table(results, snapshot.threshold), *notes)


def _method(results: list[Rounds]) -> Iterator[Text]:
    if (rounds := max(len(each.runs) for each in results)) > 1:
        yield Text(f"Medians of {rounds} interleaved rounds, with the least and the most below.", "dim")
    if any(speed_change(*pair) for pair in combinations((run for each in results for run in each.runs), 2)):
        yield Text("The machine's speed changed between runs.", "yellow")


def _details(results: list[Rounds], snapshot: Snapshot) -> Iterator[Text]:
    for run in (each.typical for each in results):
        lines: list[str] = []
        for stall in stalls_during(run, snapshot)[:1]:
            where = f"{stall.cause}  {stall.where}".rstrip() + in_route(stall.route)
            lines += filter(None, [f"{millis(stall.duration)} stall: {where}", delayed_words(stall)])
        lines += [f"{each.rule}: {each.text}" for each in run.findings]
        if lines := [*lines, *map(printable, run.output), *([f"✗ {printable(run.error)}"] if run.error else [])]:
            yield Text(f"\n{printable(run.scenario)}", "bold")
            yield from (Text(f"  {line}") for line in lines)


def _comparisons(results: list[Rounds], scenarios: list[Scenario], threshold_ms: float) -> Iterator[Text]:
    """Each scenario against the nearest earlier one that is its partner."""
    sentences = []
    for at, scenario in enumerate(scenarios):
        for before in reversed(range(at)):
            if scenario.partner == scenarios[before].name or scenarios[before].partner == scenario.name:
                sentences.append(compare_rounds(results[before], results[at], threshold_ms))
                break
    if any(sentences):
        yield Text("\n" + "\n".join(map(printable, filter(None, sentences))))


def _table(results: list[Rounds], threshold_ms: float) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    requests = ["request p99"] if any(each.request_p99 for each in results) else []
    for title in ("scenario", "total", "max lag", "", "beats", "ELU", *requests, "result"):
        table.add_column(
            title,
            justify="left" if title in ("scenario", "", "result") else "right",
            no_wrap=title != "result",
            overflow="fold",
        )
    lags = [each.max_lag.median if each.max_lag else 0 for each in results]
    for each, lag in zip(results, lags, strict=True):
        run, elu = each.typical, each.spread(lambda run: run.figures.elu)
        table.add_row(
            Text(printable(run.scenario), "bold"),
            _times(each.total, each),
            _times(each.max_lag, each),
            Text(
                bar(lag / (max(lags) or 1), _BAR_WIDTH // (2 if requests else 1)),
                "red" if lag >= threshold_ms else "green",
            ),
            f"{run.figures.seen}/{run.figures.expected}",
            percent(elu.median if elu else None),
            *(_times(each.request_p99, each) for _ in requests),
            Text("failed", "red") if run.error else Text(printable(run.result or "")),
        )
    return table


def _times(spread: Spread | None, rounds: Rounds) -> Text:
    text = Text(millis(spread.median if spread else None))
    if spread and len(rounds.runs) > 1:
        text.append("\n" + "–".join(millis(ms).removesuffix(" ms") for ms in (spread.min, spread.max)), "dim")
    return text

"""A comparison of two runs, as text and as JSON."""

import json
from collections.abc import Callable, Iterator, Sequence

import msgspec

from looptop.formatting import UNKNOWN, count, duration, millis, percent, printable
from looptop.model.diff.verdict import site_words
from looptop.model.diff.view import Diff, Overall, RouteFigures, SiteChange, StallFigures, Verdict

FORMAT = 1

_MAX_REASONS = 3
_MAX_ROWS = 15
_NO_CHANGE = "nothing differs by more than noise, length and load can explain"
_FIGURES: dict[str, Callable[[Overall], str]] = {
    "watched": lambda run: duration(run.duration_s * 1000),
    "lag p50": lambda run: millis(run.lag_ms.p50),
    "lag p99": lambda run: millis(run.lag_ms.p99),
    "lag max": lambda run: millis(run.lag_ms.max),
    "ELU": lambda run: percent(run.elu),
    "blocked, a second": lambda run: millis(run.blocked_ms_per_s),
    "stalls, a minute": lambda run: f"{run.stalls_per_min:,.1f}",
    "requests, a second": lambda run: UNKNOWN if run.requests_per_s is None else f"{run.requests_per_s:,.1f}",
}

_Row = Sequence[str]


def render_diff_json(diff: Diff) -> str:
    return json.dumps({"format": FORMAT} | msgspec.to_builtins(diff), indent=2) + "\n"


def render_diff(diff: Diff) -> str:
    figures = [(name, spell(diff.before), spell(diff.after)) for name, spell in _FIGURES.items()]
    lines = [_headline(diff), "", *_table([("", "before", "after"), *figures])]
    for title, rows in _sections(diff).items():
        if rows:
            more = [f"  and {len(rows) - _MAX_ROWS:,} more"] if len(rows) > _MAX_ROWS else []
            lines += ["", title, *_table(rows[:_MAX_ROWS]), *more]
    if diff.notes:
        lines += ["", *map(printable, diff.notes)]
    return "\n".join(lines) + "\n"


def _headline(diff: Diff) -> str:
    reasons = list(diff.reasons)
    if (more := len(reasons) - _MAX_REASONS) > 0:
        shown = [*reasons[: _MAX_REASONS - 1], reasons[-1] if diff.verdict is Verdict.MIXED else reasons[2]]
        reasons = [*shown, f"and {more:,} more"]
    return f"{diff.verdict.capitalize()}: {'; '.join(reasons) or _NO_CHANGE}."


def _sections(diff: Diff) -> dict[str, list[_Row]]:
    return {
        "Stalls": [
            (each.change, _place(each), _stalls(each.before), "→", _stalls(each.after))
            for each in (*diff.sites, *diff.causes)
        ],
        "Hot lines, as a share of one core": [
            (each.change, site_words(each.site), percent(each.before), "→", percent(each.after)) for each in diff.lines
        ],
        "Routes": [(each.change, each.route, _route(each.before), "→", _route(each.after)) for each in diff.routes],
        "Findings": [(each.change, each.rule, each.text) for each in diff.findings],
    }


def _place(change: SiteChange) -> str:
    return site_words(change.site) if change.site else f"no line ({change.cause})"


def _stalls(figures: StallFigures | None) -> str:
    return f"{count(figures.count, 'stall')} of {duration(figures.mean_ms)}" if figures else "none"


def _route(figures: RouteFigures | None) -> str:
    return f"p50 {millis(figures.p50_ms)}, p99 {millis(figures.p99_ms)}" if figures else "no request"


def _table(rows: Sequence[_Row]) -> Iterator[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()

"""Mean lag jumps, and stays high."""

from collections.abc import Iterator

from looptop.formatting import duration
from looptop.model.findings.finding import Facts, Finding


def find(facts: Facts) -> Iterator[Finding]:
    if step := facts.trends.step:
        jump = f"from {duration(step.before)} to {duration(step.after)} and stayed there for {duration(step.span)}"
        text = f"Mean lag jumped {jump}: look at what changed then, such as traffic, a setting or a new task."
        yield Finding(text, is_open=facts.is_recent(facts.trends.rising_until), tab="Top")

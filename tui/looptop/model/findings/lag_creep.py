"""Mean lag grows steadily."""

from collections.abc import Iterator

from looptop.formatting import duration
from looptop.model.findings.finding import Facts, Finding


def find(facts: Facts) -> Iterator[Finding]:
    if creep := facts.trends.creep:
        growth = f"from {duration(creep.before)} to {duration(creep.after)} over {duration(creep.span)}"
        text = f"Mean lag crept {growth}: look for a backlog, a leak, or a collection that keeps growing."
        yield Finding(text, is_open=facts.is_recent(facts.trends.rising_until), tab="Top")

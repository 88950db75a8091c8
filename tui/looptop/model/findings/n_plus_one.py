"""A request makes many round trips at one line, one after another."""

from collections.abc import Iterator

from looptop.formatting import duration, percent, printable
from looptop.model.findings.finding import Facts, Finding, at_site

_MAX_LINES = 10


def find(facts: Facts) -> Iterator[Finding]:
    for each in facts.repeats[:_MAX_LINES]:
        times = f"{'' if each.whole else 'at least '}{each.times:,} times in a row"
        share = f"{percent(each.ms / each.traced_ms)} of its {'' if each.whole else 'first '}{duration(each.traced_ms)}"
        remedy = f"ask for them all in one request, or run them side by side with {facts.remedies.together}"
        # A database session runs one query at a time, and may raise if given two, so do not advise that.
        if each.on.startswith("query"):
            remedy = "ask for them all in one query"
        text = f"{printable(each.route)} awaits {printable(each.on)} {times}{at_site(each.site)}, {share}: {remedy}."
        yield Finding(text, each.site, f"repeats in {each.route}", each.route, each.is_open, tab="Routes")

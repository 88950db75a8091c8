"""Stuck waits that form a cycle."""

from collections.abc import Iterator

from looptop.formatting import count, printable
from looptop.model.findings.finding import Facts, Finding, at_site, in_route
from looptop.model.waits.view import Wait

_MAX_CYCLES = 5


def find(facts: Facts) -> Iterator[Finding]:
    cycles: dict[tuple[int | None, bool], list[Wait]] = {}
    for wait, is_open in facts.troubled_waits("deadlock"):
        cycles.setdefault((wait.cycle, is_open), []).append(wait)
    for (_, is_open), waits in list(cycles.items())[:_MAX_CYCLES]:
        waits.sort(key=lambda wait: wait.site.short if wait.site else "")  # so that its site stays the same
        first, route = waits[0], next((route for wait in waits for route in wait.routes), None)
        places = " and".join(f" on {printable(wait.on)}{at_site(wait.site)}" for wait in waits)
        what = f"{count(sum(wait.count for wait in waits), first.kind)} waited {first.age}{places}{in_route(route)}"
        text = f"{what}, each for what another holds: take locks in one fixed order, and never one twice."
        yield Finding(text, first.site, route=route, is_open=is_open, tab="Waits")

"""The tasks, timers or handles of one line keep growing."""

from collections.abc import Iterator

from looptop.formatting import count, printable, rate
from looptop.model.code.frames import own_frame
from looptop.model.findings.finding import Facts, Finding, at_site, in_route

_MAX_GROUPS = 5
_REMEDIES = {"task": "cancel each one", "timer": "clear each one"}


def find(facts: Facts) -> Iterator[Finding]:
    for wait, is_open in facts.troubled_waits("leak")[:_MAX_GROUPS]:
        route, made = next(iter(wait.routes), None), own_frame(wait.made)
        what = f"{count(wait.count, wait.kind)} ({printable(wait.on)}) piled up{at_site(wait.site)}{in_route(route)}"
        origin = f", made{at_site(made)}" if made and made != wait.site else ""
        speed = f", {rate(wait.growth)} more a second" if wait.growth and wait.growth > 0 else ""
        remedy = f"{_REMEDIES.get(wait.kind, 'close each one')} when its work is done"
        yield Finding(f"{what}{origin}{speed}: {remedy}.", wait.site, wait.subject, route, is_open, tab="Waits")

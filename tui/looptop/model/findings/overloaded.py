"""The loop has more work than time."""

from collections.abc import Iterator

from looptop.formatting import count, duration, percent
from looptop.model.cause import Cause
from looptop.model.findings.finding import STILL_BUSY_MS, Facts, Finding, at_site, in_route
from looptop.model.lag.view import Overload

_LASTING_MS = 3000
_REPEATED_BURSTS = 3
_LONG_BURSTS_MS = 1000
_SPREAD_REMEDY = "run more processes, or limit how much work is let in at once"
_HOT_REMEDY = "make that cheaper, cache it, or move it off the loop"


def find(facts: Facts) -> Iterator[Finding]:
    trends, bursts = facts.trends, facts.without_site(Cause.SATURATION)
    overloads = [each for each in (trends.latest_overload, trends.overload) if each and each.span >= _LASTING_MS]
    for each in overloads:
        if not any(spin.overlaps(each.since, each.until) for spin in facts.spins):  # `spin` says it better
            yield _lasting(each, facts)
    if not overloads and bursts and (bursts.count >= _REPEATED_BURSTS or bursts.blocked >= _LONG_BURSTS_MS):
        cost = f"{duration(bursts.blocked)} in {count(bursts.count, 'stall')}"
        yield Finding(
            f"Short callbacks piled up for {cost}: {_SPREAD_REMEDY}.", is_open=facts.is_recent(bursts.last_at)
        )


def _lasting(overload: Overload, facts: Facts) -> Finding:
    busy = f"The loop was {percent(overload.elu)} busy for {duration(overload.span)}"
    is_open = facts.is_recent(overload.until, STILL_BUSY_MS)
    hot = next((each for each in facts.hot_spots if each.overlaps(overload.since, overload.until)), None)
    if hot is None or hot.site is None:
        return Finding(f"{busy}: {_SPREAD_REMEDY}.", is_open=is_open, tab="Top")
    text = f"{busy}, {percent(hot.share)} of that{at_site(hot.site)}{in_route(hot.route)}: {_HOT_REMEDY}."
    return Finding(text, hot.site, route=hot.route, is_open=is_open, tab="Top")

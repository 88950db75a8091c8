"""The loop has more work than time."""

from collections.abc import Iterator

from looptop.formatting import count, duration, percent
from looptop.model.cause import Cause
from looptop.model.findings.finding import Facts, Finding, at_site, in_route
from looptop.model.lag.view import Overload

_LASTING_MS = 3000
_STILL_ON_MS = 3000
_REPEATED_BURSTS = 3
_LONG_BURSTS_MS = 1000
_SPREAD_REMEDY = "run more processes, or limit how much work is let in at once"
_HOT_REMEDY = "make that cheaper, cache it, or move it off the loop"


def find(facts: Facts) -> Iterator[Finding]:
    latest, bursts = facts.trends.latest_overload, facts.without_site(Cause.SATURATION)
    overload = latest if latest and latest.span >= _LASTING_MS else facts.trends.overload
    if overload and overload.span >= _LASTING_MS:
        if not (facts.spin and facts.spin.until > overload.until - _STILL_ON_MS):  # or `spin` says it better
            yield _lasting(overload, facts)
    elif bursts and (bursts.count >= _REPEATED_BURSTS or bursts.blocked >= _LONG_BURSTS_MS):
        cost = f"{duration(bursts.blocked)} in {count(bursts.count, 'stall')}"
        yield Finding(
            f"Short callbacks piled up for {cost}: {_SPREAD_REMEDY}.", is_open=facts.is_recent(bursts.last_at)
        )


def _lasting(overload: Overload, facts: Facts) -> Finding:
    busy = f"The loop was {percent(overload.elu)} busy for {duration(overload.span)}"
    is_open = facts.is_recent(overload.until, _STILL_ON_MS)
    if (hot := facts.hot_spot) is None:
        return Finding(f"{busy}: {_SPREAD_REMEDY}.", is_open=is_open, tab="Top")
    text = f"{busy}, {percent(hot.share)} of that{at_site(hot.site)}{in_route(hot.route)}: {_HOT_REMEDY}."
    return Finding(text, hot.site, route=hot.route, is_open=is_open, tab="Top")

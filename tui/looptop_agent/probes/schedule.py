"""When probes report. They keep to the same times, so that an idle process wakes once for all of them."""

_PERIOD_MS = 1000
_DOZING_PERIOD_MS = 2000


def next_report(at: float, dozing: bool) -> float:
    period = _DOZING_PERIOD_MS if dozing else _PERIOD_MS
    return (at + _PERIOD_MS / 2) // period * period + period

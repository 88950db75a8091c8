"""Chooses the line that held the most time. No blame is better than wrong blame."""

from msgspec import Struct

from looptop.model.evidence import Evidence, Slice
from looptop.model.snapshot import Certainty, Origin, Place
from looptop.model.trail import Sighting

_SEEN_SHARE = 1 / 3  # if less of the stall was seen at any line, the culprit is probably in the rest
_MAX_SPLIT = 6


class Blame(Struct, frozen=True):
    certainty: Certainty = "none"
    site: Place | None = None
    stack: tuple[Place, ...] = ()
    split: tuple[tuple[Place, float], ...] = ()
    task: str | None = None
    thread: str | None = None
    call: str | None = None
    cpu_share: float | None = None  # of the time at the site


def blame(evidence: Evidence, holder: bool = False) -> Blame:
    """In the loop's own thread, or in the thread that held the GIL."""
    by_site: dict[Place, list[tuple[Slice, Sighting]]] = {}
    for each in evidence.slices:
        sighting = each.glimpse.holder if holder else each.glimpse.own
        # Afterwards, a stack with nothing but the runtime in it only shows that the culprit has returned.
        if sighting and sighting.site and (each.glimpse.live or sighting.site.origin is not Origin.RUNTIME):
            by_site.setdefault(sighting.site, []).append((each, sighting))
    split = sorted(((site, sum(s.ms for s, _ in seen)) for site, seen in by_site.items()), key=lambda pair: -pair[1])
    if not split or sum(ms for _, ms in split) < evidence.duration * _SEEN_SHARE:
        return Blame()
    site, held = split[0]
    seen = by_site[site]
    live = [(each, sighting) for each, sighting in seen if each.glimpse.live]
    certain = sum(each.ms for each, _ in live) >= held / 4
    sighting = _most_seen(live if certain else seen)
    tasks = (each.glimpse.task for each, _ in sorted(seen, key=lambda pair: -pair[0].ms))
    measured = [(each.cpu, each.ms) for each, _ in seen if each.cpu is not None]
    measured_ms = sum(ms for _, ms in measured)
    return Blame(
        certainty="live" if certain else "after",
        site=site,
        stack=sighting.stack,
        split=tuple(split[:_MAX_SPLIT]),
        task=None if holder else next(filter(None, tasks), None),
        thread=sighting.thread,
        call=sighting.call,
        cpu_share=sum(cpu for cpu, _ in measured) / measured_ms if measured_ms > held / 2 else None,
    )


def _most_seen(seen: list[tuple[Slice, Sighting]]) -> Sighting:
    time: dict[Sighting, float] = {}
    for each, sighting in seen:
        time[sighting] = time.get(sighting, 0) + each.ms
    return max(time, key=time.__getitem__)

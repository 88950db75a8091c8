"""Finds the routes of one loop that await one line again and again, or spend their time in a pool's queue."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from looptop.model.code.awaited import Nature
from looptop.model.code.frames import Frame, Origin, Stack
from looptop.model.lag.view import WINDOW_MS
from looptop.model.profile.rows import rank
from looptop.model.routes.time.reading import Named
from looptop.model.routes.time.split import shares_of
from looptop.model.routes.view import RouteFigures
from looptop.wire import messages as wire

_FEWEST_REPEATS = 10
_LEAST_MS, _LEAST_SHARE = 100, 0.5  # of a request, for either trouble
_TRACES_TO_CLEAR = 3
_MAX_FOUND = 50


class Repeat(Struct, frozen=True):
    """Of the latest traced request that showed it."""

    route: str
    site: Frame
    on: str
    times: int
    ms: float
    traced_ms: float
    whole: bool  # if not, only the beginning of the request was traced
    is_open: bool = True


class Starved(Struct, frozen=True):
    """Its figures are means for one request, in the window where they were worst."""

    route: str
    site: Frame | None
    on: str
    ms: float
    latency: float
    is_open: bool = True


class TimeTroubles:
    def __init__(self) -> None:
        self._repeats: dict[tuple[str, Frame], Repeat] = {}
        self._misses: Counter[tuple[str, Frame]] = Counter()  # the traces since then that did not show it
        self._starved: dict[str, Starved] = {}
        self._heard_at: dict[str, float] = {}  # of the routes in those

    def add_traces(self, route: str, traces: tuple[wire.Trace, ...], parts: list[Named]) -> None:
        for trace in traces:
            self._misses.update(key for key in self._repeats if key[0] == route)
            for found in _repeats_in(route, trace, parts):
                if (key := (route, found.site)) in self._repeats or len(self._repeats) < _MAX_FOUND:
                    self._repeats[key], self._misses[key] = found, 0

    def close_repeats(self) -> None:
        """The routes may run other code from now on."""
        self._misses = Counter(dict.fromkeys(self._repeats, _TRACES_TO_CLEAR))

    def is_starved(self, route: str) -> bool:
        return route in self._starved and self._starved[route].is_open

    def judge_pools(self, recent: RouteFigures) -> None:
        old, new = self._starved.get(recent.route), _starved(recent)
        if new and (old or len(self._starved) < _MAX_FOUND):
            self._starved[recent.route] = old if old and old.is_open and old.ms > new.ms else new
        elif old:
            self._starved[recent.route] = replace(old, is_open=False)

    def note_ended(self, route: str, at: float) -> None:
        if route in self._starved or any(key[0] == route for key in self._repeats):
            self._heard_at[route] = at

    def repeats(self, now: float) -> tuple[Repeat, ...]:
        found = (
            replace(each, is_open=self._misses[key] < _TRACES_TO_CLEAR and self._goes_on(each.route, now))
            for key, each in self._repeats.items()
        )
        return tuple(sorted(found, key=lambda each: (not each.is_open, -each.ms)))

    def starved(self, now: float) -> tuple[Starved, ...]:
        found = (
            replace(each, is_open=each.is_open and self._goes_on(each.route, now)) for each in self._starved.values()
        )
        return tuple(sorted(found, key=lambda each: (not each.is_open, -each.ms)))

    def _goes_on(self, route: str, now: float) -> bool:
        return now - self._heard_at.get(route, 0) < WINDOW_MS


def _repeats_in(route: str, trace: wire.Trace, parts: list[Named]) -> Iterator[Repeat]:
    """A step counts for the outermost of the user's lines that repeats it. Those inside that one are helpers."""
    found: dict[Stack, list[tuple[wire.Step, Named, int]]] = {}
    for step in trace.steps:
        part = parts[step.part]
        counts = list(zip(part.stack, step.in_a_row, strict=False))
        repeating = [
            at for at, (frame, times) in enumerate(counts) if frame.origin is Origin.APP and times >= _FEWEST_REPEATS
        ]
        in_helper = repeating and part.stack[repeating[-1]] != part.source.site
        if repeating and (part.nature is Nature.IO or (part.nature is Nature.REPLY and in_helper)):
            found.setdefault(part.stack[repeating[-1] :], []).append((step, part, counts[repeating[-1]][1]))
    for path, steps in found.items():
        ms, times = sum(step.alone for step, _, _ in steps), max(times for _, _, times in steps)
        # A loop that mostly sleeps or finds its answers cached may make only a few round trips.
        makes_trips = sum(step.times or times for step, _, _ in steps) >= _FEWEST_REPEATS
        if makes_trips and min(ms, trace.ms) >= max(_LEAST_MS, trace.ms * _LEAST_SHARE):
            on = rank((part.source.on, step.alone) for step, part, _ in steps)[0][0]
            yield Repeat(route, path[0], on, times, min(ms, trace.ms), trace.ms, trace.whole)


def _starved(recent: RouteFigures) -> Starved | None:
    times = shares_of(recent) or {}
    queued = rank(((source.site, source.on), ms) for source, ms in times.items() if source.starves)
    total, requests = sum(ms for _, ms in queued), sum(recent.latencies.values())
    if not queued or total < max(_LEAST_MS * requests, sum(times.values()) * _LEAST_SHARE):
        return None
    return Starved(recent.route, *queued[0][0], total / requests, sum(times.values()) / requests)

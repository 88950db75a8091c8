"""The looks at a loop, from inside and from outside, that no heartbeat has closed yet."""

from bisect import insort
from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from looptop.model.code import Code, above_base, choose_site
from looptop.model.events import OutsideStacks, ThreadReading
from looptop.model.snapshot import Place
from looptop.wire.messages import Collected, Loop, Sample

# A thread that computes in Python gives up the GIL within 5 ms. A longer wait means that it was held in C.
_ON_TIME_MS = 20
_MAX_KEPT = 512


class Sighting(Struct, frozen=True):
    """Where one thread was."""

    stack: tuple[Place, ...]
    site: Place | None
    thread: str | None = None
    call: str | None = None  # the native call that it was in


class Glimpse(Struct, frozen=True):
    since: float  # it was taken no earlier than this
    at: float
    live: bool  # False if it had to wait for the GIL, and so shows the moment after
    own: Sighting | None  # None: no stack was taken
    holder: Sighting | None  # the other thread that seems to hold the GIL
    sample: Sample | None  # None: taken from outside
    task: str | None = None


class Trail:
    def __init__(self, code: Code) -> None:
        self._code = code
        self.glimpses: list[Glimpse] = []
        self.readings: list[ThreadReading] = []
        self.collections: deque[Collected] = deque(maxlen=_MAX_KEPT)  # those that are told of afterwards
        self._previous: Sighting | None = None

    def add_sample(self, sample: Sample) -> None:
        if sample.stack is not None:
            self._previous = self._sight(self._code.callback(sample.stack))
        holder = self._sight(self._code.places(sample.holder.stack), sample.holder.thread) if sample.holder else None
        own = None if sample.final or sample.unanswered else self._previous
        if own and sample.call:
            own = replace(own, call=sample.call)
        # A stack from inside a call holds for all of that call, however late it was taken.
        live = sample.late <= _ON_TIME_MS or sample.call is not None
        self._add(Glimpse(sample.at, sample.at, live, own, holder, sample, sample.task))

    def add_outside(self, stacks: OutsideStacks, loop: Loop) -> None:
        own = holder = None
        for thread in stacks.threads:
            if thread.ident == loop.ident:
                own = self._sight(self._code.callback(above_base(thread.stack, loop)))
            elif thread.owns_gil:
                holder = self._sight(self._code.places(thread.stack), thread.name)
        self._add(Glimpse(stacks.since, stacks.at, True, own, holder, None))

    def add_reading(self, reading: ThreadReading) -> None:
        insort(self.readings, reading, key=lambda each: each.at)
        if len(self.readings) > _MAX_KEPT:
            kept, half = self.readings, _MAX_KEPT // 2
            self.readings = [*map(_join, kept[:half:2], kept[1:half:2]), *kept[half:]]

    def take_until(self, at: float) -> list[Glimpse]:
        if not self.glimpses:
            return []
        taken = [glimpse for glimpse in self.glimpses if glimpse.at <= at]
        del self.glimpses[: len(taken)]
        return taken

    def forget_readings(self, before: float) -> None:
        if self.readings and self.readings[0].at < before:
            self.readings = [reading for reading in self.readings if reading.at >= before]

    def _sight(self, stack: tuple[Place, ...], thread: str | None = None) -> Sighting:
        site = choose_site(stack)
        self._code.want_source(site)
        return Sighting(stack, site, thread)

    def _add(self, glimpse: Glimpse) -> None:
        insort(self.glimpses, glimpse, key=lambda each: each.at)
        if len(self.glimpses) > _MAX_KEPT:
            # Each glimpse stands for the time since the one before, so thinning evenly keeps the shares.
            step, kept = (self.glimpses[-1].at - self.glimpses[0].at) / (_MAX_KEPT // 2) or 1, self.glimpses
            self.glimpses = list({each.at // step: each for each in kept}.values())


def _join(first: ThreadReading, second: ThreadReading) -> ThreadReading:
    sums = [getattr(first, name) + getattr(second, name) for name in ThreadReading.__struct_fields__[4:]]
    return ThreadReading(first.source, first.loop, min(first.since, second.since), second.at, *sums)

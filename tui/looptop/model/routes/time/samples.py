"""What has been seen of a route's time. All of it can be added up, over seconds and over workers."""

import math
from collections.abc import Hashable
from typing import Literal, TypeVar

from msgspec import Struct

from looptop.model.code.frames import Frame

Kind = Literal["running", "delayed", "await", "thread", "unknown"]
_Key = TypeVar("_Key", bound=Hashable)

_BUCKETS_A_DOUBLING = 4
_QUICK_MS = 2  # all that are quicker share a bucket
_MAX_ENTRIES = 2000
_MAX_LINES = 200


class Source(Struct, frozen=True, cache_hash=True):
    """Of some time."""

    kind: Kind
    on: str = ""
    site: Frame | None = None
    caller: Frame | None = None  # the user's line that led to the site's function
    starves: bool = False  # the request had nothing to wait for but its turn at a pool

    def __deepcopy__(self, _: object) -> "Source":
        return self


RUNNING, DELAYED, UNKNOWN = Source("running"), Source("delayed"), Source("unknown")


class TimeSamples(Struct, frozen=True):
    """An agent either looks at all requests at random moments, or traces a few of them whole."""

    spent: dict[tuple[int, Source], float] = {}  # by the bucket of the requests' latency
    looks: float = 0  # how many looks the answered requests can be expected to have had. 0 if they were traced.
    traces: int = 0  # of whole requests
    awaits: dict[Source, float] = {}  # how many those traces had. The keys have no caller.
    thread_cpu: dict[Source, float] = {}
    profiled: dict[Source, float] = {}  # the lines of its running time, in its stalls too
    stalled: dict[Source, float] = {}
    delayed_by: dict[str, float] = {}  # the stalls that delayed it, by their routes

    def plus(self, other: "TimeSamples") -> "TimeSamples":
        if other is NO_SAMPLES or self is NO_SAMPLES:
            return other if self is NO_SAMPLES else self
        return TimeSamples(
            _bounded_spent(_added(self.spent, other.spent)),
            self.looks + other.looks,
            self.traces + other.traces,
            _largest(_added(self.awaits, other.awaits)),
            _largest(_added(self.thread_cpu, other.thread_cpu)),
            _largest(_added(self.profiled, other.profiled)),
            _largest(_added(self.stalled, other.stalled)),
            _largest(_added(self.delayed_by, other.delayed_by)),
        )


NO_SAMPLES = TimeSamples()


def bucket_of(latency: float) -> int:
    return round(_BUCKETS_A_DOUBLING * math.log2(max(latency, _QUICK_MS)))


def latency_of_bucket(bucket: int) -> float:
    return float(2 ** (bucket / _BUCKETS_A_DOUBLING))


def _added(first: dict[_Key, float], second: dict[_Key, float]) -> dict[_Key, float]:
    if not (first and second):
        return first or second
    return first | {key: first.get(key, 0) + value for key, value in second.items()}


def _largest(values: dict[_Key, float]) -> dict[_Key, float]:
    if len(values) <= _MAX_LINES:
        return values
    return dict(sorted(values.items(), key=lambda pair: -pair[1])[: _MAX_LINES // 2])


def _bounded_spent(spent: dict[tuple[int, Source], float]) -> dict[tuple[int, Source], float]:
    """The smallest become unknown, so that each bucket keeps its sum."""
    if len(spent) <= _MAX_ENTRIES:
        return spent
    ranked = sorted(spent.items(), key=lambda pair: -pair[1])
    kept = dict(ranked[: _MAX_ENTRIES // 2])
    for (bucket, _), ms in ranked[_MAX_ENTRIES // 2 :]:
        kept[bucket, UNKNOWN] = kept.get((bucket, UNKNOWN), 0) + ms
    return kept

"""Times are milliseconds, and None is a figure that could not be measured."""

from msgspec import Struct

from looptop.model.code.frames import Frame


class Pool(Struct, frozen=True):
    name: str
    busy: int | None
    size: int | None
    queued: int | None
    waiting: float  # for how long its queue has not been empty
    kind: str = "thread"
    running: tuple[Frame, ...] = ()  # the sites of some of its threads, while jobs queue


class Collections(Struct, frozen=True):
    count: int
    total: float
    longest: float


class GcLoad(Struct, frozen=True, order=True):
    share: float
    span: float
    until: float


class SyncCall(Struct, frozen=True):
    call: str
    site: Frame
    count: int
    last_at: float


class ResourcesView(Struct, frozen=True):
    # The latest readings of the process.
    cpu: float | None = None  # 1 is a whole core
    rss_bytes: int | None = None
    threads: int | None = None
    connections: int | None = None
    # The latest counts of the loop's agent.
    tasks: int | None = None
    handles: int | None = None
    heap_bytes: int | None = None
    gc: Collections | None = None
    pools: tuple[Pool, ...] | None = None
    # The worst of the whole run.
    longest_queues: tuple[Pool, ...] = ()  # each pool at its longest wait, with its deepest queue
    gc_load: GcLoad | None = None
    sync_calls: tuple[SyncCall, ...] = ()  # the most frequent first

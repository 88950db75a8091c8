"""A request is anything with a name, a beginning and an outcome. Nothing here knows HTTP, or raises into the app.

An adapter in frameworks/ subclasses Request. For each request of its server it takes the next of `following.weights`,
and follows the request unless that weight is 0.

At an ordinary request rate the CPU's caches are cold for each request, so each Python call costs about 2 µs. That is
why `begin` and `end` write to their loop's tracker directly, and leave all that can wait to a batch. It is also why an
attribute that every request uses has no default in the class: with one, CPython looks it up more slowly.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from itertools import repeat
from typing import Any, Protocol
from weakref import ref

from looptop_agent import failures
from looptop_agent.transport.protocol import monotonic
from looptop_agent.unpatched import _thread

OK, FAILED, ABANDONED = "ok", "failed", "abandoned"
OTHER = "(other)"  # the route of a request that has not reached its router, or when there are too many

BATCH = 256

current: ContextVar["Request | None"] = ContextVar("looptop_request", default=None)


class Tracker(Protocol):
    """What a request needs from its loop's tracker, which is in probes/routes/tracker.py."""

    open: "set[ref[Request]]"  # weak references, so that a task which the app has dropped is still collected
    uncounted: "deque[Request]"
    current_task: Callable[[], Any]  # a built-in, so that calling it costs no Python call
    look_closer_from: float  # `look_closer` is called only for requests that begin after this time
    loop_stopped_at: float  # when its loop last stopped with requests in flight, or 0

    def look_closer(self, request: "Request") -> None: ...

    def count_batch(self) -> None: ...

    def note_end_cost(self, ms: float) -> None: ...


class Following:
    """The state that adapters share with the routes probe, which sets it."""

    def __init__(self) -> None:
        # An adapter takes one weight for each request: how many requests it stands for, or 0 to not follow it.
        self.weights: Iterator[int] = repeat(0)
        self.trackers: Mapping[int, Tracker] | None = None  # by thread; a missing tracker is created on first use
        self.stray_router: str | None = None  # the name of a router that got a request from no known server


following = Following()
_get_ident = _thread.get_ident


class Request:
    """`source` is the server's own object for the request. Once ended, a Request holds none of the app's objects."""

    is_poll = False  # True if a census saw Socket.IO hold it as a long poll. Its client leaving is then normal.
    outcome = OK
    is_answered = False  # only an answered request has a latency

    # For the probes.
    waited = 0.0  # how long it waited outside the process, before `read_at`
    may_have_waited = 0.0  # equal to `waited`, or a guess if that is unknown and it was read right after a stall
    connected_at = 0.0  # when its client was last seen to be connected
    was_delayed = False
    counted_as: str | None = None

    def __init__(self, source: Any, weight: int = 1, link: Any = None) -> None:
        self.source = source
        self.link = link  # another object of the server's, such as the connection
        self.router: Any = None
        self.routed: str | None = None  # its route template, if the router passes that directly
        self.weight = weight
        self.is_connection = False  # such as a WebSocket: it lasts as long as its client stays, and is never counted
        self.tracker: Tracker | None = None
        self.on_end: Callable[[Request], None] | None = None
        self.label: Hashable = None  # what `conclude` returned
        self.task: ref[Any] | None = None  # the task in which it began
        self.spent: Any = None  # for probes/routes/spent.py
        self.read_at = self.ended = 0.0

    def route(self) -> str | None:
        """Returns the route of a request in flight, or None if it is not known yet or has ended. Any thread may ask."""
        raise NotImplementedError

    def name(self) -> str | None:
        """Returns the route of an ended request, from what `conclude` saved, or None if it is not known yet."""
        raise NotImplementedError

    def opens_connection(self) -> bool:
        """Asked before it begins: whether it opens a lasting connection, so that `is_connection` should be set."""
        return self.is_connection

    def answer_begun(self) -> bool:
        raise NotImplementedError

    def is_connected(self) -> bool:
        """Whether anybody still waits for its answer."""
        return self.source is not None

    def waited_ms(self) -> int | None:
        """Asked as it begins: how long it has waited outside the process, or None if that cannot be known."""
        return None

    def conclude(self, result: Any, error: BaseException | None) -> Hashable:
        """Sets `outcome` and `is_answered` from what the server's handler returned or raised, and saves the route.

        For a request that was answered successfully, it may instead return a label from which `name` can work out the
        route. That is cheaper, since `name` is called for only one of the requests that share a label.
        """
        raise NotImplementedError

    def begin(self) -> None:
        try:
            outer = current.get()
            # Already begun, by an old wrapper that could not be removed.
            if outer is not None and outer.source is self.source:
                return
            current.set(self)
            if not self.is_connection and (trackers := following.trackers) is not None:
                self.tracker = tracker = trackers[_get_ident()]
                self.read_at = at = monotonic() * 1000
                tracker.open.add(ref(self))
                if (task := tracker.current_task()) is not None:
                    self.task = ref(task)
                if at > tracker.look_closer_from:
                    tracker.look_closer(self)
        except Exception as error:
            failures.note("routes", error)

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        try:
            if (tracker := self.tracker) is not None:
                self.tracker = None
                self.ended = at = monotonic() * 1000
                tracker.open.discard(ref(self))
                self.label = self.conclude(result, error)
                tracker.uncounted.append(self)
                if self.on_end is not None:
                    self.on_end(self)
                if not len(tracker.uncounted) % BATCH:
                    tracker.count_batch()
                elif self.weight > 1:
                    tracker.note_end_cost(monotonic() * 1000 - at)
        except Exception as own_error:
            failures.note("routes", own_error)
        finally:
            self.source = self.link = self.router = None

    def stop_following(self) -> None:
        """It is then no longer in flight, and its end is not counted."""
        if (tracker := self.tracker) is not None:
            self.tracker = None
            tracker.open.discard(ref(self))

    async def follow(self, handle: Callable[..., Awaitable[Any]], args: tuple[Any, ...] = ()) -> Any:
        self.begin()
        try:
            result = await handle(*args)
        except BaseException as error:
            # asyncio.run stops its loop and then cancels every task. That says nothing about how the route works.
            if not isinstance(error, Exception) and self.tracker and self.read_at < self.tracker.loop_stopped_at:
                self.stop_following()
            self.end(None, error)
            raise
        if self.source is not None:
            self.end(result)
        return result

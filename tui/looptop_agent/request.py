"""A request is anything with a name, a beginning and an outcome. Nothing here knows HTTP, or raises into the app.

An adapter in frameworks/ subclasses Request, takes a weight for each of its server's requests, and follows it unless
that is 0.

At an ordinary rate, a request finds the CPU's caches cold, and each Python call on its way costs about 2 µs. So `begin`
and `end` write in their loop's tracker themselves, and all that can wait is left to a batch. An attribute that every
request uses has no default in its class, since CPython would then look for it the slow way.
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
    """Of one loop."""

    open: "set[ref[Request]]"  # weakly, so that a task which the app has lost is still collected
    uncounted: "deque[Request]"
    current_task: Callable[[], Any]  # a built-in
    look_closer_from: float  # a request that begins before this needs no closer look

    def look_closer(self, request: "Request") -> None: ...

    def count_batch(self) -> None: ...

    def note_end_cost(self, ms: float) -> None: ...


class Following:
    """Set by the routes probe."""

    def __init__(self) -> None:
        # An adapter takes the next for each request: how many requests it stands for, or 0 to leave it alone.
        self.weights: Iterator[int] = repeat(0)
        self.trackers: Mapping[int, Tracker] | None = None  # by thread. It makes any that it lacks.
        self.stray_router: str | None = None  # a router that was given a request which no server had begun


following = Following()
_get_ident = _thread.get_ident


class Request:
    """`source` is the server's own object. When a request ends, it keeps nothing of the app's but its route."""

    is_poll = False  # a census saw Socket.IO hold it, so a client that leaves it has not given up
    outcome = OK
    is_answered = False  # only then has it a latency

    # For the probes.
    waited = 0.0  # outside the process, before `read_at`
    may_have_waited = 0.0  # the same, or a guess if it must have come during a stall
    connected_at = 0.0  # when its client was last seen to wait
    was_delayed = False
    counted_as: str | None = None

    def __init__(self, source: Any, weight: int = 1, link: Any = None) -> None:
        self.source = source
        self.link = link  # more of the app's, such as the server's object for the connection
        self.router: Any = None
        self.routed: str | None = None  # its template, from a router that gives it outright
        self.weight = weight
        self.is_connection = False  # such as a WebSocket: it lasts as long as its client stays, and is never counted
        self.tracker: Tracker | None = None
        self.on_end: Callable[[Request], None] | None = None
        self.label: Hashable = None  # what `conclude` gave
        self.task: ref[Any] | None = None  # the one in which it began
        self.spent: Any = None  # for probes/routes/spent.py
        self.read_at = self.ended = 0.0

    def route(self) -> str | None:
        """Its name while it is in flight, from any thread. None if that is not certain yet, or once it has ended."""
        raise NotImplementedError

    def name(self) -> str | None:
        """Once it has ended, from what `conclude` kept. None if that is not known yet."""
        raise NotImplementedError

    def opens_connection(self) -> bool:
        """Whether `is_connection` should be set, before it begins."""
        return self.is_connection

    def answer_begun(self) -> bool:
        raise NotImplementedError

    def is_connected(self) -> bool:
        """Whether anybody still waits for its answer."""
        return self.source is not None

    def waited_ms(self) -> int | None:
        """As it begins: how long it has waited outside the process, if that can be known."""
        return None

    def conclude(self, result: Any, error: BaseException | None) -> Hashable:
        """Given what the server's handler returned or raised, sets `outcome` and `is_answered`, and keeps the name.

        For a request that was answered and is ok, it may instead return a label, which `name` reads. Of the requests
        with one label only one is asked for its name.
        """
        raise NotImplementedError

    def begin(self) -> None:
        try:
            outer = current.get()
            if outer is not None and outer.source is self.source:  # by a wrapper that could not be removed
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

    async def follow(self, handle: Callable[..., Awaitable[Any]], args: tuple[Any, ...] = ()) -> Any:
        self.begin()
        try:
            result = await handle(*args)
        except BaseException as error:
            self.end(None, error)
            raise
        if self.source is not None:
            self.end(result)
        return result

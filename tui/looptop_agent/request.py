"""A request is anything with a name, a beginning and an outcome. Nothing here knows HTTP, or raises into the app.

An adapter in frameworks/ subclasses Request, takes a weight for each of its server's requests, and follows it unless
that is 0.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from itertools import repeat
from typing import Any, Protocol

from looptop_agent import failures
from looptop_agent.unpatched import _thread

OK, FAILED, ABANDONED = "ok", "failed", "abandoned"

Name = str | Callable[[], str | None]  # a function stands for a name that is not known yet

current: ContextVar["Request | None"] = ContextVar("looptop_request", default=None)


class Tracker(Protocol):
    def begin(self, request: "Request") -> None: ...

    def end(self, request: "Request") -> None: ...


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
    """`source` is the server's own object. A request lets go of it, and all else of the app's, when it ends."""

    is_connection = False  # such as a WebSocket: it lasts as long as its client stays, and is never counted
    is_poll = False  # a census saw Socket.IO hold it, so a client that leaves it has not given up
    outcome = OK
    is_answered = False  # only then has it a latency

    # For the routes probe.
    tracker: Tracker | None = None
    name: Name = ""
    read_at = ended = 0.0
    began = 0.0  # earlier than `read_at` if it is known to have waited outside the process
    arrived = 0.0  # the same, or earlier if it must have come during a stall
    connected_at = 0.0  # when its client was last seen to wait
    was_delayed = False

    def __init__(self, source: Any, weight: int = 1) -> None:
        self.source = source
        self.weight = weight

    def route(self) -> str | None:
        """Its name while it is in flight, from any thread. None if that is not certain yet, or once it has ended."""
        raise NotImplementedError

    def final_name(self) -> Name:
        """As it ends."""
        raise NotImplementedError

    def opens_connection(self) -> bool:
        """As it begins. Sets `is_connection`."""
        return self.is_connection

    def answer_begun(self) -> bool:
        raise NotImplementedError

    def is_connected(self) -> bool:
        """Whether anybody still waits for its answer."""
        return self.source is not None

    def waited_ms(self) -> int | None:
        """As it begins: how long it has waited outside the process, if that can be known."""
        return None

    def settle(self, result: Any, error: BaseException | None) -> None:
        """Sets `outcome` and `is_answered`, given what the server's handler returned or raised."""
        self.is_answered = error is None
        if error is not None:
            self.outcome = FAILED if isinstance(error, Exception) else ABANDONED

    def release(self) -> None:
        self.source = None

    def begin(self) -> None:
        try:
            outer = current.get()
            if outer is not None and outer.source is self.source:  # by a wrapper that could not be removed
                return
            current.set(self)
            if self.opens_connection():
                self.is_connection = True
            elif (trackers := following.trackers) is not None:
                trackers[_get_ident()].begin(self)
        except Exception as error:
            failures.note("routes", error)

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        tracker, self.tracker = self.tracker, None
        try:
            if tracker:
                self.settle(result, error)
                tracker.end(self)
        except Exception as own_error:
            failures.note("routes", own_error)
        finally:
            self.release()

    async def follow(self, handle: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any) -> Any:
        self.begin()
        try:
            result = await handle(*args, **kwargs)
        except BaseException as error:
            self.end(None, error)
            raise
        if self.source is not None:
            self.end(result)
        return result

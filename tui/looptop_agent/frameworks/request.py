"""One request on any server, and the ways to follow it. Nothing here raises into the app."""

import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from itertools import repeat
from typing import Any, Protocol

from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.patches import Patches

NO_ROUTE = "(no route)"

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY"))
_FIRST_WORD = re.compile(r"/[a-z]{1,16}(?=/|\Z)")
_LONGEST_TEMPLATE = 200

current: ContextVar["Request | None"] = ContextVar("looptop_request", default=None)


class Tracker(Protocol):
    def begin(self, request: "Request") -> None: ...

    def end(self, request: "Request", answered: bool) -> None: ...


class Following:
    """Set by the routes probe."""

    def __init__(self) -> None:
        # A server takes the next for each request: how many requests it stands for, or 0 to leave it alone.
        self.weights: Iterator[int] = repeat(0)
        self.tracker: Callable[[], Tracker] | None = None  # of the calling thread
        self.has_router = False  # some request of this process has reached one


following = Following()


class Request:
    """A server's file has a subclass, which reads `source`, the server's own object.

    A request ends when its answer is complete, and then lets go of all that is the app's.
    """

    router: tuple[Callable[[Any], str | None], Any] | None = None  # a function that gives the template, and its input
    prefix = ""  # the templates of the mounts that it has passed
    mounted: str | None = None  # the template, unless a router in the mounted app has a better one
    socket: Any = None
    is_websocket = False
    tracker: Tracker | None = None
    arrived = began = 0.0
    task_id = 0  # of the asyncio task in which it began

    def __init__(self, source: Any, weight: int = 1) -> None:
        self.source = source
        self.weight = weight

    def inspect(self) -> None:
        """Set `socket` and `is_websocket`."""

    def method_and_path(self) -> tuple[str, str]:
        raise NotImplementedError

    def answer_begun(self) -> bool:
        raise NotImplementedError

    def template(self) -> str | None:
        """For a server with a router of its own."""
        return None

    def was_answered(self, result: Any) -> bool:
        """Given what the server's handler returned."""
        return self.is_connected()

    def is_connected(self) -> bool:
        try:
            return self.source is not None and (self.socket is None or self.socket.fileno() != -1)
        except Exception as error:
            raise_if_from_app(error)
            return False

    def route_by(self, read: Callable[[Any], str | None], subject: Any) -> None:
        """The first router counts: a handler may call another app, or its own, within the process."""
        if self.router is None:
            self.router, following.has_router = (read, subject), True

    def route(self, final: bool = False) -> str | None:
        """None once it has ended. Unless it is about to, also while it may still be on its way to a router."""
        try:
            method, path = self.method_and_path()
            template = self._template(path, final)
        except Exception as error:
            raise_if_from_app(error)
            return None
        if template is None or self.source is None:  # another thread may have ended it meanwhile
            return None
        return f"{method if method in _METHODS else 'OTHER'} {template}"

    def _template(self, path: str, final: bool) -> str | None:
        try:
            router = self.router
            template = router[0](router[1]) if router else self.mounted or self.template()
        except Exception as error:  # the router's insides have changed
            raise_if_from_app(error)
            template, final = None, True
        if template is None:
            word = _FIRST_WORD.match(path)
            return f"{word[0] if word else ''}/*" if final or not following.has_router else None
        following.has_router = True
        if template == NO_ROUTE:
            return NO_ROUTE if final else None
        return (self.prefix + template)[:_LONGEST_TEMPLATE]

    def begin(self) -> None:
        try:
            outer = current.get()
            if outer is not None and outer.source is self.source:  # by a wrapper that could not be removed
                return
            current.set(self)
            self.inspect()
            if (asyncio := sys.modules.get("asyncio")) and (loop := asyncio._get_running_loop()):
                self.task_id = id(task) if (task := asyncio.current_task(loop)) is not None else 0
            if following.tracker and not self.is_websocket:
                following.tracker().begin(self)
        except Exception as error:
            raise_if_from_app(error)

    def end(self, answered: bool) -> None:
        tracker, self.tracker = self.tracker, None
        try:
            if tracker:
                tracker.end(self, answered)
        except Exception as error:
            raise_if_from_app(error)
        finally:
            self.source = self.router = self.socket = None

    async def follow(self, handle: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any) -> Any:
        self.begin()
        answered = False
        try:
            result = await handle(*args, **kwargs)
            try:
                answered = self.was_answered(result)
            except Exception as error:
                raise_if_from_app(error)
            return result
        finally:
            self.end(answered)


def followed(original: Callable[..., Any], kind: type[Request], position: int) -> Callable[..., Any]:
    """Wraps the coroutine function with which a server handles a request. Its argument at `position` is the source."""

    def handle(*args: Any, **kwargs: Any) -> Any:
        weight = next(following.weights)
        if not weight or len(args) <= position:
            return original(*args, **kwargs)
        return named_after(original, kind(args[position], weight).follow(original, *args, **kwargs))

    return handle


def named_after(function: object, coroutine: Any) -> Any:
    """A task that nobody named is known by its coroutine, which should not be the agent's."""
    coroutine.__qualname__ = getattr(function, "__qualname__", None) or type(function).__qualname__
    return coroutine


def before(patches: Patches, owner: type, name: str, note: Callable[..., None]) -> None:
    """Call `note` with the current request and the method's arguments, before the method.

    The wrapper is a plain function, so it is in no traceback of a coroutine. For the same reason it cannot be used
    on an app's `__call__`, by which servers tell ASGI from WSGI.
    """
    get_current = current.get

    def wrapper_for(original: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            request = get_current()
            if request is not None and request.source is not None:
                try:
                    note(request, *args)
                except Exception as error:
                    raise_if_from_app(error)
            return original(*args, **kwargs)

        return wrapper

    patches.wrap(owner, name, wrapper_for)


def instances(objects: Iterable[object], kind: type | tuple[type, ...]) -> Iterator[Any]:
    """By type, since isinstance would wake the app's lazy proxies."""
    return (each for each in objects if issubclass(type(each), kind))

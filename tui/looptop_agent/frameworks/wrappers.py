"""The ways in which an adapter hooks into a server or a router."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from looptop_agent import failures
from looptop_agent.patches import Patches
from looptop_agent.request import Request, current, following


def followed(original: Callable[..., Any], kind: type[Request], position: int) -> Callable[..., Any]:
    """Wraps the coroutine function with which a server handles a request. Its argument at `position` is the source."""
    name = _name_of(original)

    def handle(*args: Any, **kwargs: Any) -> Any:
        weight = next(following.weights)
        if not weight or len(args) <= position:
            return original(*args, **kwargs)
        request = kind(args[position], weight)
        try:
            request.is_connection = request.opens_connection()
        except Exception as error:
            failures.note("routes", error)
        coroutine: Any = request.follow(partial(original, **kwargs) if kwargs else original, args)
        coroutine.__qualname__ = name
        return coroutine

    return handle


def named_after(function: object, coroutine: Any) -> Any:
    """Gives a wrapper's coroutine the function's name, since a task with no name is shown by its coroutine's."""
    coroutine.__qualname__ = _name_of(function)
    return coroutine


def before(patches: Patches, owner: type, name: str, note: Callable[..., None], is_router: bool = True) -> None:
    """Call `note` with the current request and the method's arguments, before the method.

    The wrapper is a plain function, so it is in no traceback of a coroutine. For the same reason it cannot be used
    on an app's `__call__`, by which servers tell ASGI from WSGI.
    """
    get_current, library = current.get, owner.__module__.partition(".")[0]

    def wrapper_for(original: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            request = get_current()
            if request is None:
                if is_router:
                    following.stray_router = library
            elif request.source is not None:
                try:
                    note(request, *args)
                except Exception as error:
                    failures.note("routes", error, library)
            return original(*args, **kwargs)

        return wrapper

    patches.wrap(owner, name, wrapper_for)


def instances(objects: Iterable[object], kind: type | tuple[type, ...]) -> Iterator[Any]:
    """Yields the objects of this class. It avoids isinstance, which would make the app's lazy proxies load."""
    return (each for each in objects if issubclass(type(each), kind))


def _name_of(function: object) -> str:
    return getattr(function, "__qualname__", None) or type(function).__qualname__

"""uvicorn has a module for each HTTP parser and each WebSocket library. All have a `run_asgi`."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.asgi import AsgiRequest, is_request
from looptop_agent.frameworks.http import HttpRequest
from looptop_agent.frameworks.wrappers import instances, named_after
from looptop_agent.patches import Patches
from looptop_agent.request import following


class _Connection(AsgiRequest):
    def find_socket(self) -> Any:
        return self.link.transport.get_extra_info("socket")


class _Request(_Connection):
    """Its link is uvicorn's request cycle."""

    def is_connected(self) -> bool:
        return self.link is not None and not self.link.disconnected


def patch(patches: Patches, module: ModuleType) -> None:
    for kind in _classes(module):
        patches.wrap(kind, "run_asgi", _follow_websockets if ".websockets." in module.__name__ else _follow_requests)


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    for cycle in instances(objects, _classes(module)):
        if not getattr(cycle, "response_complete", False) and is_request(cycle.scope):
            found = (_Request if cycle.scope["type"] == "http" else _Connection)(cycle.scope, 1, cycle)
            found.begun = getattr(cycle, "response_started", True)
            return found
    return request


def _classes(module: ModuleType) -> tuple[type, ...]:
    return tuple(kind for kind in instances(vars(module).values(), type) if "run_asgi" in vars(kind))


def _follow_requests(run_asgi: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (weight := next(following.weights)) and len(args) == 2 and not kwargs:
            cycle, app = args
            return run_asgi(cycle, partial(_follow_app, app, cycle, weight))
        return run_asgi(*args, **kwargs)

    return wrapper


def _follow_app(app: Callable[..., Any], cycle: Any, weight: int, scope: Any, receive: Any, send: Any) -> Any:
    request = _Request(scope, weight, cycle)
    return request.follow(app, (scope, receive, partial(request.send, send)))


def _follow_websockets(run_asgi: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(protocol: Any, /, *args: Any, **kwargs: Any) -> Any:
        if following.trackers is None or not is_request(scope := getattr(protocol, "scope", None)):
            return run_asgi(protocol, *args, **kwargs)
        return named_after(
            run_asgi, _Connection(scope, 1, protocol).follow(partial(run_asgi, protocol, *args, **kwargs))
        )

    return wrapper

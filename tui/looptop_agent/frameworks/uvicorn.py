"""uvicorn has a module for each HTTP parser and each WebSocket library. All have a `run_asgi`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.asgi import asgi_request
from looptop_agent.frameworks.request import Request, following, instances, named_after
from looptop_agent.patches import Patches


def patch(patches: Patches, module: ModuleType) -> None:
    for kind in _classes(module):
        patches.wrap(kind, "run_asgi", _follow_websockets if ".websockets." in module.__name__ else _follow_requests)


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    for cycle in instances(objects, _classes(module)):
        if not getattr(cycle, "response_complete", False) and (found := asgi_request(cycle.scope, 1, _socket, cycle)):
            found.begun = getattr(cycle, "response_started", True)
            return found
    return request


def _classes(module: ModuleType) -> tuple[type, ...]:
    return tuple(kind for kind in instances(vars(module).values(), type) if "run_asgi" in vars(kind))


def _socket(cycle: Any) -> Any:
    return cycle.transport.get_extra_info("socket")


def _follow_requests(run_asgi: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        weight = next(following.weights)
        if not weight or len(args) != 2 or not callable(args[1]):
            return run_asgi(*args, **kwargs)
        cycle, app = args

        def followed_app(scope: Any, receive: Any, send: Any) -> Any:
            request = asgi_request(scope, weight, _socket, cycle)
            return request.follow(app, scope, receive, request.watch(send)) if request else app(scope, receive, send)

        return run_asgi(cycle, followed_app, **kwargs)

    return wrapper


def _follow_websockets(run_asgi: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(protocol: Any, /, *args: Any, **kwargs: Any) -> Any:
        request = asgi_request(getattr(protocol, "scope", None), 1, _socket, protocol) if following.tracker else None
        if request is None:
            return run_asgi(protocol, *args, **kwargs)
        return named_after(run_asgi, request.follow(run_asgi, protocol, *args, **kwargs))

    return wrapper

"""hypercorn calls every ASGI app through one class, on asyncio and on trio."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.asgi import asgi_request
from looptop_agent.frameworks.request import Request, following, instances
from looptop_agent.patches import Patches


def patch(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.ASGIWrapper, "__call__", _follow_requests)


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    for stream in instances(objects, sys.modules["hypercorn.protocol.http_stream"].HTTPStream):
        if stream.state.name != "CLOSED" and (found := asgi_request(stream.scope, 1, _socket, stream.app_send)):
            found.begun = stream.state.name != "REQUEST"
            return found
    return request


def _socket(send: Any) -> Any:
    """The stream sends through the protocol, and the protocol through the connection."""
    connection = send.__self__.send.__self__.send.__self__
    return connection.writer.get_extra_info("socket") if hasattr(connection, "writer") else connection.stream.socket


def _follow_requests(call: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        weight = next(following.weights)
        if weight and len(args) >= 4 and (request := asgi_request(args[1], weight, _socket, args[3])):
            return request.follow(call, *args[:3], request.watch(args[3]), *args[4:], **kwargs)
        return call(*args, **kwargs)

    return wrapper

"""hypercorn calls every ASGI app through one class, on asyncio and on trio."""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.asgi import AsgiRequest, is_request
from looptop_agent.frameworks.http import HttpRequest
from looptop_agent.frameworks.wrappers import instances
from looptop_agent.patches import Patches
from looptop_agent.request import following


class _Request(AsgiRequest):
    def find_socket(self) -> Any:
        """The link is the stream's `send`. The stream sends through the protocol, and that through the connection."""
        connection = self.link.__self__.send.__self__.send.__self__
        if hasattr(connection, "writer"):
            return connection.writer.get_extra_info("socket")
        return getattr(connection.stream, "transport_stream", connection.stream).socket

    def is_connected(self) -> bool:
        stream = getattr(self.link, "__self__", None)
        return stream is not None and not getattr(stream, "closed", False)


def patch(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.ASGIWrapper, "__call__", _follow_requests)


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    for stream in instances(objects, sys.modules["hypercorn.protocol.http_stream"].HTTPStream):
        if stream.state.name != "CLOSED" and is_request(stream.scope):
            found = _Request(stream.scope, 1, stream.app_send)
            found.begun = stream.state.name != "REQUEST"
            return found
    return request


def _follow_requests(call: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        weight = next(following.weights)
        if weight and len(args) >= 4 and is_request(args[1]):
            request = _Request(args[1], weight, args[3])
            return request.follow(partial(call, *args[:3], request.watch(args[3]), *args[4:], **kwargs))
        return call(*args, **kwargs)

    return wrapper

"""Sanic's own server, and its router under any server.

Sanic compiles its main methods anew as it starts, which would drop a wrapper. So the wrapper is put on the way in
which a connection reads its handler.
"""

import sys
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.http import NO_ROUTE, HttpRequest
from looptop_agent.frameworks.wrappers import before, followed, instances
from looptop_agent.patches import Patches


class _Request(HttpRequest):
    def opens_connection(self) -> bool:
        return bool(getattr(self.source.stream, "upgrade_websocket", False))

    def find_socket(self) -> Any:
        return self.source.transport.get_extra_info("socket")

    def is_connected(self) -> bool:
        return self.source is not None and not self.source.transport.is_closing()

    def method(self, source: Any) -> str:
        return str(source.method)

    def path(self, source: Any) -> str:
        return str(source.path)

    def answer_begun(self) -> bool:
        return bool(self.source.responded)

    def template(self, source: Any) -> str | None:
        return _template(source)

    def settle(self, result: Any, error: BaseException | None) -> None:
        """Sanic cancels the handler when its client leaves, and when it takes too long."""
        response = getattr(self.source.stream, "response", None) if self.source.responded else None
        self.judge(None if response is None else response.status, response is None and not self.is_connected())
        self.is_answered &= error is None


def _template(request: Any) -> str:
    """Sanic writes out the type of each parameter, where people leave the default one out."""
    return NO_ROUTE if request.route is None else "/" + str(request.route.path).replace(":str>", ">")


def _note_route(request: HttpRequest, asgi_app: Any) -> None:
    request.route_by(_template, asgi_app.request)


def patch(patches: Patches, module: ModuleType) -> None:
    protocol = sys.modules["sanic.server.protocols.http_protocol"].HttpProtocol
    slot = vars(protocol)["request_handler"]
    handler = property(lambda connection: followed(slot.__get__(connection), _Request, 0), slot.__set__)
    patches.replace(protocol, "request_handler", handler)
    before(patches, module.ASGIApp, "__call__", _note_route)


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    if not any(instances(objects, module.Sanic)):  # an idle connection may still refer to its last request
        return request
    for found in instances(objects, module.Request):
        if request is None:
            return _Request(found)
        request.route_by(_template, found)
    return request

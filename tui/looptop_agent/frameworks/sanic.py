"""Sanic's own server, and its router under any server.

Sanic compiles its main methods anew as it starts, which would drop a wrapper. So the wrapper is put on the way in
which a connection reads its handler.
"""

import sys
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.request import NO_ROUTE, Request, before, followed, instances
from looptop_agent.patches import Patches


class _Request(Request):
    def inspect(self) -> None:
        self.is_websocket = self.source.stream.upgrade_websocket
        self.socket = self.source.transport.get_extra_info("socket")

    def method_and_path(self) -> tuple[str, str]:
        return self.source.method, self.source.path

    def answer_begun(self) -> bool:
        return bool(self.source.responded)

    def template(self) -> str | None:
        return _template(self.source)


def _template(request: Any) -> str:
    """Sanic writes out the type of each parameter, where people leave the default one out."""
    return NO_ROUTE if request.route is None else "/" + str(request.route.path).replace(":str>", ">")


def _note_route(request: Request, asgi_app: Any) -> None:
    request.route_by(_template, asgi_app.request)


def patch(patches: Patches, module: ModuleType) -> None:
    protocol = sys.modules["sanic.server.protocols.http_protocol"].HttpProtocol
    slot = vars(protocol)["request_handler"]
    handler = property(lambda connection: followed(slot.__get__(connection), _Request, 0), slot.__set__)
    patches.replace(protocol, "request_handler", handler)
    before(patches, module.ASGIApp, "__call__", _note_route)


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    if not any(instances(objects, module.Sanic)):  # an idle connection may still refer to its last request
        return request
    for found in instances(objects, module.Request):
        if request is None:
            return _Request(found)
        request.route_by(_template, found)
    return request

"""aiohttp's server and its router."""

from types import ModuleType
from typing import Any

from looptop_agent.frameworks.request import NO_ROUTE, Request, followed, instances
from looptop_agent.patches import Patches


class _Request(Request):
    def inspect(self) -> None:
        request = self.source
        self.is_websocket = request.headers.get("Upgrade", "").lower() == "websocket"
        self.socket = request._protocol.transport.get_extra_info("socket")

    def method_and_path(self) -> tuple[str, str]:
        return self.source._method, self.source._message.path.partition("?")[0]

    def answer_begun(self) -> bool:
        writer = self.source._payload_writer
        return bool(writer.output_size or getattr(writer, "_headers_buf", None))

    def template(self) -> str | None:
        match = getattr(self.source, "_match_info", None)  # the low-level server has no router
        if match is None:
            return None
        resource = match.route.resource
        return NO_ROUTE if resource is None else str(resource.canonical)

    def is_connected(self) -> bool:
        request = self.source
        return request is not None and request._protocol.transport is not None

    def was_answered(self, result: Any) -> bool:
        _response, client_left = result
        return not client_left


def patch(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.RequestHandler, "_handle_request", lambda original: followed(original, _Request, 1))


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    for connection in instances(objects, module.RequestHandler):
        if connection._current_request is not None:
            return _Request(connection._current_request)
    return request

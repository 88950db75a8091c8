"""aiohttp's server and its router."""

from collections.abc import Hashable
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.http import FIRST_SERVER_ERROR, NO_ROUTE, HttpRequest
from looptop_agent.frameworks.wrappers import followed, instances
from looptop_agent.patches import Patches


class _Request(HttpRequest):
    label: Any  # the method and the router's resource

    def opens_connection(self) -> bool:
        request = self.source
        return bool(request._message.upgrade and request.headers.get("Upgrade", "").lower() == "websocket")

    def find_socket(self) -> Any:
        return self.source._protocol.transport.get_extra_info("socket")

    def method(self, source: Any) -> str:
        return source._method  # type: ignore[no-any-return]

    def path(self, source: Any) -> str:
        return str(source._message.path).partition("?")[0]

    def answer_begun(self) -> bool:
        writer = self.source._payload_writer
        return bool(writer.output_size or getattr(writer, "_headers_buf", None))

    def template(self, source: Any) -> str | None:
        match = getattr(source, "_match_info", None)  # the low-level server has no router
        if match is None:
            return None
        resource = match.route.resource
        return NO_ROUTE if resource is None else resource.canonical

    def is_connected(self) -> bool:
        request = self.source
        return request is not None and request._protocol.transport is not None

    def conclude(self, result: Any, error: BaseException | None) -> Hashable:
        try:
            response, was_reset = result
            resource = self.source._match_info._route._resource
            if resource is not None and not was_reset and response._status < FIRST_SERVER_ERROR:
                return self.source._method, resource
        except (AttributeError, TypeError):  # it raised, or the server has no router
            pass
        return super().conclude(result, error)

    def name(self) -> str | None:
        if label := self.label:
            self.ended_method, self.routed = label[0], label[1].canonical
        return super().name()

    def settle(self, result: Any, error: BaseException | None) -> None:
        """The handler gives the response, and whether sending it failed."""
        response, was_reset = result or (None, not self.is_connected())
        if not was_reset:
            self.judge(None if response is None else response.status, client_left=False)
        # A response with a body is written only once the handler has returned. A write that failed counts as output.
        elif hasattr(response, "body") or not self.source._payload_writer.output_size:
            self.judge(None, client_left=True)


def patch(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.RequestHandler, "_handle_request", lambda original: followed(original, _Request, 1))


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    for connection in instances(objects, module.RequestHandler):
        if connection._current_request is not None:
            return _Request(connection._current_request)
    return request

"""What all ASGI servers share. The source of a request is its scope."""

from collections.abc import Awaitable, Callable
from typing import Any

from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.frameworks.request import NO_ROUTE, Request

_BODIES = ("http.response.body", "http.response.pathsend", "http.response.zerocopysend")


class AsgiRequest(Request):
    begun = False

    def inspect(self) -> None:
        self.is_websocket = self.source["type"] == "websocket"

    def method_and_path(self) -> tuple[str, str]:
        return self.source["method"], self.source["path"]

    def answer_begun(self) -> bool:
        return self.begun

    def template(self) -> str | None:
        """Starlette and Litestar put themselves in the scope, ahead of their middleware and their routers."""
        scope = self.source
        return NO_ROUTE if "app" in scope and "endpoint" not in scope and "route_handler" not in scope else None

    def was_answered(self, result: Any) -> bool:
        return False  # or the last message would have ended it

    def watch(self, send: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], Awaitable[Any]]:
        """The request ends with its last message. What the app does after that is background work."""
        if self.source.get("type") != "http":
            return send

        async def watched_send(message: Any) -> Any:
            self.begun = True
            if type(message) is not dict or message.get("type") not in _BODIES or message.get("more_body"):
                return await send(message)
            answered = self.is_connected()
            try:
                return await send(message)
            finally:
                self.end(answered)

        return watched_send


def asgi_request(scope: Any, weight: int, find_socket: Callable[[Any], Any], holder: Any) -> AsgiRequest | None:
    """None for what is not a request, such as the lifespan."""
    if type(scope) is not dict or scope.get("type") not in ("http", "websocket"):
        return None
    request = AsgiRequest(scope, weight)
    try:
        request.socket = find_socket(holder)
    except Exception as error:
        raise_if_from_app(error)
    return request

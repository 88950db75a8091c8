"""What all ASGI servers share. The source of a request is its scope."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from looptop_agent import failures
from looptop_agent.frameworks.http import FIRST_SERVER_ERROR, NO_ROUTE, HttpRequest
from looptop_agent.request import FAILED

_BODIES = frozenset(("http.response.body", "http.response.pathsend", "http.response.zerocopysend"))


class AsgiRequest(HttpRequest):
    """`link` is the server's object for the connection, which a subclass knows how to read."""

    status: int | None = None
    begun = client_left = began_well = False

    def __init__(self, scope: Any, weight: int, link: Any) -> None:
        self.source, self.weight, self.link = scope, weight, link
        if scope["type"] == "websocket":
            self.is_connection = True

    def method(self, source: Any) -> str:
        return source["method"]  # type: ignore[no-any-return]

    def path(self, source: Any) -> str:
        return str(source["path"])

    def answer_begun(self) -> bool:
        return self.begun

    @property
    def has_left(self) -> bool:
        return not self.is_connected()

    def template(self, source: Any) -> str | None:
        """Starlette and Litestar put themselves in the scope, ahead of their middleware and their routers."""
        return NO_ROUTE if "app" in source and "endpoint" not in source and "route_handler" not in source else None

    def conclude(self, result: Any, error: BaseException | None) -> None:
        if result is self and self.began_well and self.routed:
            self.ended_method, self.is_answered = self.source["method"], True
        else:
            super().conclude(result, error)

    def settle(self, result: Any, error: BaseException | None) -> None:
        """`result` is the request itself if its last message was sent. Otherwise the app ended without that."""
        if result is self:
            self.judge(self.status, self.client_left)
            return
        # Some servers cancel the app when its client leaves.
        was_cancelled = error is not None and not isinstance(error, Exception)
        self.judge(self.status, self.client_left if self.begun else was_cancelled or not self.is_connected())
        self.is_answered = False
        if self.begun and error is not None and not was_cancelled and self.is_connected():
            self.outcome = FAILED

    def watch(self, send: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], Awaitable[Any]]:
        return send if self.is_connection else partial(self.send, send)

    async def send(self, send: Callable[[Any], Awaitable[Any]], message: Any) -> Any:
        """The request ends with its last message. What the app does after that is background work."""
        is_last = False
        try:
            if (kind := message["type"]) != "http.response.start":
                is_last = kind in _BODIES and not message.get("more_body")
            elif self.source is not None:
                self.begun = True
                self.status = status = message["status"]
                self.client_left = has_left = self.has_left
                self.began_well = status < FIRST_SERVER_ERROR and not has_left
        except (KeyError, TypeError):
            pass  # the server will refuse it
        except Exception as error:
            failures.note("routes", error)
        if not is_last:
            return await send(message)
        try:
            return await send(message)
        finally:
            self.end(self)


def is_request(scope: Any) -> bool:
    """The lifespan, for one, is not."""
    return type(scope) is dict and scope.get("type") in ("http", "websocket")

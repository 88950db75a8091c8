"""Tornado's handlers. A route's template is its regular expression."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.http import NO_ROUTE, HttpRequest
from looptop_agent.frameworks.wrappers import before, followed, instances
from looptop_agent.patches import Patches
from looptop_agent.request import current


class _Request(HttpRequest):
    def opens_connection(self) -> bool:
        return bool(self.source.request.headers.get("Upgrade", "").lower() == "websocket")

    def find_socket(self) -> Any:
        return self.source.request.connection.stream.socket

    def is_connected(self) -> bool:
        stream = self.source and getattr(self.source.request.connection, "stream", None)
        return stream is not None and stream.socket is not None

    def method(self, source: Any) -> str:
        return str(source.request.method)

    def path(self, source: Any) -> str:
        return str(source.request.path)

    def answer_begun(self) -> bool:
        return bool(self.source._headers_written)

    def template(self, source: Any) -> str | None:
        return _pattern(source.application.default_router, type(source), source.request.path) or NO_ROUTE

    def settle(self, result: Any, error: BaseException | None) -> None:
        handler = self.source
        # Without keep-alive, the answer has just closed the connection.
        is_connected = self.is_connected() or getattr(handler.request.connection, "_disconnect_on_finish", False)
        self.judge(handler._status_code if handler._headers_written else None, not is_connected)


def _pattern(router: Any, handler: type, path: str) -> str | None:
    """Tornado does not keep the rule that matched, so it is looked for again among those of this handler."""
    for rule in router.rules:
        if rule.target is handler:
            regex = getattr(rule.matcher, "regex", None)
            if regex and regex.match(path):
                return str(regex.pattern).removeprefix("^").removesuffix("$")
        elif hasattr(type(rule.target), "add_rules") and (found := _pattern(rule.target, handler, path)):
            return found
    return None


def _finished(request: HttpRequest, handler: Any) -> None:
    if request.source is handler and not request.is_connection:
        request.end()


def _handed_on(request: HttpRequest, handler: Any) -> None:
    """A FallbackHandler passes its request to another server, such as a WSGI container, and never sees the answer."""
    if request.source is handler:
        request.stop_following()
        current.set(None)


def _follow_requests(execute: Callable[..., Any]) -> Callable[..., Any]:
    handle = followed(execute, _Request, 0)

    # Tracing tools ask whether this is a coroutine function, since in old versions it was not.
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        return await handle(*args, **kwargs)

    return wrapper


def patch(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.RequestHandler, "_execute", _follow_requests)
    before(patches, module.RequestHandler, "_log", _finished, is_router=False)
    before(patches, module.FallbackHandler, "prepare", _handed_on, is_router=False)


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    return next((_Request(each) for each in instances(objects, module.RequestHandler) if not each._finished), request)

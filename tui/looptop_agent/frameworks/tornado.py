"""Tornado's handlers. A route's template is its regular expression."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.request import NO_ROUTE, Request, before, followed, instances
from looptop_agent.patches import Patches


class _Request(Request):
    def inspect(self) -> None:
        request = self.source.request
        self.is_websocket = request.headers.get("Upgrade", "").lower() == "websocket"
        self.socket = request.connection.stream.socket

    def method_and_path(self) -> tuple[str, str]:
        return self.source.request.method, self.source.request.path

    def answer_begun(self) -> bool:
        return bool(self.source._headers_written)

    def template(self) -> str | None:
        handler = self.source
        return _pattern(handler.application.default_router, type(handler), handler.request.path) or NO_ROUTE


def _pattern(router: Any, handler: type, path: str) -> str | None:
    """Tornado does not keep the rule that matched, so it is looked for again among those of this handler."""
    for rule in router.rules:
        if rule.target is handler:
            regex = rule.matcher.regex
            if regex.match(path):
                return str(regex.pattern).removeprefix("^").removesuffix("$")
        elif hasattr(type(rule.target), "add_rules") and (found := _pattern(rule.target, handler, path)):
            return found
    return None


def _finished(request: Request, handler: Any) -> None:
    if request.source is handler and not request.is_websocket:
        # Without keep-alive, the answer has just closed the connection.
        request.end(answered=request.is_connected() or handler.request.connection._disconnect_on_finish)


def _follow_requests(execute: Callable[..., Any]) -> Callable[..., Any]:
    handle = followed(execute, _Request, 0)

    # Tracing tools ask whether this is a coroutine function, since in old versions it was not.
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        return await handle(*args, **kwargs)

    return wrapper


def patch(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.RequestHandler, "_execute", _follow_requests)
    before(patches, module.RequestHandler, "_log", _finished)


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    return next((_Request(each) for each in instances(objects, module.RequestHandler) if not each._finished), request)

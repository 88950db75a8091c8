"""What all HTTP servers share: a request is named by its method and its router's template, and judged by its status."""

from collections.abc import Callable, Hashable
from typing import Any

from looptop_agent import failures
from looptop_agent.app_errors import tolerating
from looptop_agent.frameworks.arrival import waited_ms
from looptop_agent.gc_guard import guard
from looptop_agent.own_words import own_words
from looptop_agent.request import ABANDONED, FAILED, Request

NO_ROUTE = "(no route)"

_METHODS = {name: f"{name} " for name in "GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY".split()}  # noqa: SIM905
_OTHER_METHOD = "OTHER "
_LONGEST_TEMPLATE = 200
_LONGEST_PATH = 500  # characters of a path that are kept until its request is named
FIRST_SERVER_ERROR = 500


class HttpRequest(Request):
    """Each server's adapter has a subclass, which knows how to read that server's `source`."""

    # Whether any request in this process had a template. If so, one without may still be on its way to a router.
    any_was_routed = False

    router: tuple[Callable[[Any], str | None], Any] | None  # a function that gives the template, and its input
    prefix = ""  # the templates of the mounts that it has passed
    mounted: str | None = None  # the template, unless a router in the mounted app has a better one
    ended_method = _ended_path = ""

    def method(self, source: Any) -> str:
        raise NotImplementedError

    def path(self, source: Any) -> str:
        """Without the query."""
        raise NotImplementedError

    def template(self, source: Any) -> str | None:
        """For a server with a router of its own."""
        return None

    def find_socket(self) -> Any:
        """It may raise, or give None, once the client has left."""
        return None

    def is_connected(self) -> bool:
        with tolerating:
            return self.source is not None and ((socket := self.find_socket()) is None or socket.fileno() != -1)
        return False

    def waited_ms(self) -> int | None:
        with tolerating:  # as on a Unix socket
            return waited_ms(self.find_socket())
        return None

    def route_by(self, read: Callable[[Any], str | None], subject: Any) -> None:
        """Records how to read the template.

        Only the first router counts, since a handler may call another app, or its own, within the process.
        """
        if self.router is None and self.routed is None:
            self.router = read, subject

    def route_to(self, template: str) -> None:
        if self.router is None and self.routed is None:
            self.routed = template

    def route(self) -> str | None:
        source = guard.borrow(self.source)
        template = None if source is None else self._find_template(source, guard.borrow(self.router))
        if source is None or template == NO_ROUTE or (template is None and HttpRequest.any_was_routed):
            return None
        route = self._name(self.method(source), template, "" if template else self.path(source))
        return None if self.source is None else route  # the loop may have ended it meanwhile

    def conclude(self, result: Any, error: BaseException | None) -> Hashable:
        self.settle(result, error)
        self.ended_method = self.method(self.source)
        self.routed = self._find_template(self.source, self.router)
        if self.routed is None:
            self._ended_path = self.path(self.source)[:_LONGEST_PATH]
        return None

    def name(self) -> str | None:
        return self._name(self.ended_method, self.routed, self._ended_path)

    def settle(self, result: Any, error: BaseException | None) -> None:
        """Sets the outcome, by calling `judge` with the status that this server's handler gave."""
        raise NotImplementedError

    def judge(self, status: int | None, client_left: bool) -> None:
        """`status` is None if the app gave no answer. `client_left` means that it left before the answer began."""
        if client_left:
            self.outcome = ABANDONED
        elif status is None or status >= FIRST_SERVER_ERROR:
            self.outcome = FAILED
        self.is_answered = status is not None and not client_left

    def _find_template(self, source: Any, router: tuple[Callable[[Any], str | None], Any] | None) -> str | None:
        try:
            template = router[0](router[1]) if router else self.routed or self.mounted or self.template(source)
        except Exception as error:
            failures.note("routes", error, library="the app's router")
            return None
        return template

    def _name(self, method: str, template: str | None, path: str) -> str | None:
        method = _METHODS.get(method, _OTHER_METHOD)
        if template is None:
            masked = own_words.mask(path)
            return None if masked is None else method + masked
        if not HttpRequest.any_was_routed:
            HttpRequest.any_was_routed = True
        return method + (template if template == NO_ROUTE else (self.prefix + template)[:_LONGEST_TEMPLATE])

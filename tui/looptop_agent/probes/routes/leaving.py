"""Finds the requests whose clients have disconnected.

Waiting for them to end would not do: most servers let the handler continue, and a handler that hangs never ends.
"""

import weakref
from collections.abc import Iterator

from looptop_agent.app_errors import tolerating
from looptop_agent.request import ABANDONED, OTHER, Request

_CHECKS_PER_POLL = 128
_MIN_AGE_MS = 100  # younger requests are skipped: most end before this, and get their outcome then
_MAX_SINCE_SEEN_MS = 250  # a client is taken to have left at most this long after it was last seen connected
_UNROUTED_MS = 2000  # a request that has no route this long after its client left is taken to hang in middleware


class Left(Request):
    """An ended copy of a request whose client has left.

    The copy is what gets counted, because the real request holds the app's objects for as long as its handler runs.
    """

    outcome = ABANDONED

    def __init__(self, request: Request, route: str, ended: float) -> None:
        super().__init__(None, request.weight)
        self.read_at, self.waited, self.is_poll = request.read_at, request.waited, request.is_poll
        self.was_delayed, self.ended, self._route = request.was_delayed, ended, route

    def name(self) -> str:
        return self._route


class Leaving:
    """Only the loop's thread may use this."""

    def __init__(self, open_requests: "set[weakref.ref[Request]]") -> None:
        self._open = open_requests
        self._unchecked: list[weakref.ref[Request]] = []

    def look(self, at: float) -> Iterator[Left]:
        self._unchecked = self._unchecked or list(self._open)
        some, self._unchecked[-_CHECKS_PER_POLL:] = self._unchecked[-_CHECKS_PER_POLL:], []
        for reference in some:
            request = reference()
            if request is None or request.tracker is None or at - request.read_at < _MIN_AGE_MS:
                continue
            if request.is_connected():
                request.connected_at = at
            elif route := _route_if_unanswered(request, at - (seen_at := max(request.connected_at, request.read_at))):
                request.stop_following()
                yield Left(request, route, ended=min(at, seen_at + _MAX_SINCE_SEEN_MS))


def _route_if_unanswered(request: Request, gone_ms: float) -> str | None:
    with tolerating:  # the server may have cleared the request's attributes
        if not request.answer_begun():
            return request.route() or (OTHER if gone_ms >= _UNROUTED_MS else None)
    return None

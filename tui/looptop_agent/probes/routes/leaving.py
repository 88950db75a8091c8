"""Finds the requests whose clients have left. Most servers let the handler go on, and one that hangs never ends."""

import weakref
from collections.abc import Iterator

from looptop_agent.app_errors import tolerating
from looptop_agent.request import ABANDONED, Request

_A_LOOK = 128
_YOUNG_MS = 100  # most requests end sooner, and are judged then
_UNSEEN_MS = 250  # where looks are further apart, a client is taken to have left this long after the last


class Leaving:
    """For the loop's thread."""

    def __init__(self, open_requests: "set[weakref.ref[Request]]") -> None:
        self._open = open_requests
        self._unseen: list[weakref.ref[Request]] = []

    def look(self, at: float) -> Iterator[Request]:
        """Yields an ended copy of each, since the real one holds the app's objects while its handler runs."""
        self._unseen = self._unseen or list(self._open)
        some, self._unseen[-_A_LOOK:] = self._unseen[-_A_LOOK:], []
        for reference in some:
            request = reference()
            if request is None or request.tracker is None or at - request.read_at < _YOUNG_MS:
                continue
            if request.is_connected():
                request.connected_at = at
            elif route := _route_if_unanswered(request):
                request.tracker = None
                self._open.discard(reference)
                ended = Request(None, request.weight)
                ended.name, ended.outcome, ended.began, ended.is_poll = route, ABANDONED, request.began, request.is_poll
                ended.ended = min(at, max(request.connected_at, request.read_at) + _UNSEEN_MS)
                yield ended


def _route_if_unanswered(request: Request) -> str | None:
    with tolerating:  # a WSGI server does not tell
        return None if request.answer_begun() else request.route()
    return None

"""gunicorn's gevent worker. The source of a request is the arguments of `handle_request`:
the worker, the listener, the message, the socket and the address."""

import sys
from functools import partial
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.wrappers import before
from looptop_agent.frameworks.wsgi import WsgiRequest, followed
from looptop_agent.patches import Patches


class _Request(WsgiRequest):
    """Its link is the response."""

    def opens_connection(self) -> bool:
        return any(name == "UPGRADE" and value.lower() == "websocket" for name, value in self.source[2].headers)

    def find_socket(self) -> Any:
        return self.source[3]

    def method(self, source: Any) -> str:
        return str(source[2].method)

    def path(self, source: Any) -> str:
        return str(source[2].path)

    def answer_begun(self) -> bool:
        return self.link is not None and bool(self.link.headers_sent)

    def settle(self, result: Any, error: BaseException | None) -> None:
        status = getattr(self.link, "status_code", None)
        client_left = isinstance(error, ConnectionError) and status is not None
        self.judge(status if error is None or client_left else None, client_left)


def _note_response(request: Any, response: Any, *_: object) -> None:
    if isinstance(request, _Request):
        request.link = response


def patch(patches: Patches, module: ModuleType) -> None:
    before(patches, sys.modules["gunicorn.http.wsgi"].Response, "start_response", _note_response, is_router=False)
    patches.wrap(module.GeventWorker, "handle_request", partial(followed, request_for=_Request))

"""gevent's own WSGI server, and its greenlets under any server."""

from functools import partial
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.wsgi import WsgiRequest, followed, note_spawn
from looptop_agent.patches import Patches


class _Request(WsgiRequest):
    def opens_connection(self) -> bool:
        return bool(self.source.environ.get("HTTP_UPGRADE", "").lower() == "websocket")

    def find_socket(self) -> Any:
        return self.source.socket

    def method(self, source: Any) -> str:
        return str(source.command)

    def path(self, source: Any) -> str:
        return str(source.path).partition("?")[0]

    def answer_begun(self) -> bool:
        return bool(self.source.headers_sent)

    def settle(self, result: Any, error: BaseException | None) -> None:
        client_left = isinstance(error, ConnectionError) and self.source.code is not None
        self.judge(self.source.code if error is None or client_left else None, client_left)


def patch(patches: Patches, module: ModuleType) -> None:
    if module.__name__ == "gevent.pywsgi":
        wrapper_for = partial(followed, request_for=lambda args, weight: _Request(args[0], weight))
        patches.wrap(module.WSGIHandler, "run_application", wrapper_for)
    else:
        module.Greenlet.add_spawn_callback(note_spawn)
        patches.on_undo(partial(module.Greenlet.remove_spawn_callback, note_spawn))

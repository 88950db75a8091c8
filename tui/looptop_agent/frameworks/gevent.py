"""gevent's own WSGI server, and its greenlets under any server."""

from functools import partial
from types import ModuleType

from looptop_agent.frameworks.request import Request
from looptop_agent.frameworks.wsgi import followed, note_spawn
from looptop_agent.patches import Patches


class _Request(Request):
    def inspect(self) -> None:
        self.is_websocket = self.source.environ.get("HTTP_UPGRADE", "").lower() == "websocket"
        self.socket = self.source.socket

    def method_and_path(self) -> tuple[str, str]:
        return self.source.command, self.source.path.partition("?")[0]


def patch(patches: Patches, module: ModuleType) -> None:
    if module.__name__ == "gevent.pywsgi":
        wrapper_for = partial(followed, request_for=lambda args, weight: _Request(args[0], weight))
        patches.wrap(module.WSGIHandler, "run_application", wrapper_for)
    else:
        module.Greenlet.add_spawn_callback(note_spawn)
        patches.on_undo(partial(module.Greenlet.remove_spawn_callback, note_spawn))

"""gunicorn's gevent worker. The source of a request is the arguments of `handle_request`."""

from functools import partial
from types import ModuleType

from looptop_agent.frameworks.request import Request
from looptop_agent.frameworks.wsgi import followed
from looptop_agent.patches import Patches


class _Request(Request):
    def inspect(self) -> None:
        _worker, _listener, message, self.socket, _address = self.source
        self.is_websocket = any(name == "UPGRADE" and value.lower() == "websocket" for name, value in message.headers)

    def method_and_path(self) -> tuple[str, str]:
        return self.source[2].method, self.source[2].path


def patch(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.GeventWorker, "handle_request", partial(followed, request_for=_Request))

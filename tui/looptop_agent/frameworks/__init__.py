"""One file for each server, queue or router. None imports its framework: it is given the module that the app imported.

In a server's file, `patch(patches, module)` makes the server begin a Request for each request that it handles. In a
router's file, it makes the router name the current Request.

`adopt(module, objects, request)` is for a request that was not followed, such as one from before an attach. It finds or
names that request from the objects that a waiting task refers to, and returns it, or None if none has been found so
far. WSGI files have no `adopt`, since WSGI has no tasks.
"""

import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from looptop_agent import failures
from looptop_agent.app_errors import tolerating
from looptop_agent.patches import Patches
from looptop_agent.request import Request

# Our file for each of their modules. Servers come before routers, which name the servers' requests.
FILES = {
    "uvicorn.protocols.http.h11_impl": "uvicorn",
    "uvicorn.protocols.http.httptools_impl": "uvicorn",
    "uvicorn.protocols.http.zttp_impl": "uvicorn",
    "uvicorn.protocols.http.zttp_h2_impl": "uvicorn",
    "uvicorn.protocols.websockets.websockets_impl": "uvicorn",
    "uvicorn.protocols.websockets.websockets_sansio_impl": "uvicorn",
    "uvicorn.protocols.websockets.wsproto_impl": "uvicorn",
    "hypercorn.app_wrappers": "hypercorn",
    "daphne.server": "daphne",
    "granian.asgi.impl": "granian",
    "granian.rsgi.impl": "granian",
    "granian._futures": "granian",
    "robyn.processpool": "robyn",
    "aiohttp.web_protocol": "aiohttp",
    "tornado.web": "tornado",
    "sanic.app": "sanic",
    "gevent.greenlet": "gevent",
    "gevent.pywsgi": "gevent",
    "gunicorn.workers.ggevent": "gunicorn",
    "grpc.aio._server": "grpc",
    "arq.worker": "arq",
    "taskiq.receiver.receiver": "taskiq",
    "starlette.routing": "starlette",
    "fastapi.routing": "fastapi",
    "django.core.handlers.base": "django",
    "litestar._asgi.asgi_router": "litestar",
    "flask.ctx": "flask",
    "quart.ctx": "quart",
    "graphql.execution.execute": "graphql",
}


def _imported() -> Iterator[tuple[str, ModuleType]]:
    for name in FILES:
        module = sys.modules.get(name)
        if type(module) is ModuleType and not getattr(module.__spec__, "_initializing", False):
            yield name, module


def any_imported() -> bool:
    return any(_imported())


def _file_for(name: str) -> ModuleType:
    return import_module(f"{__name__}.{FILES[name]}")


class Frameworks:
    def __init__(self) -> None:
        self.has_unfinished = False  # a module that is to be patched is still being imported
        self._patched: dict[str, Patches] = {}

    def patch_imported(self) -> None:
        new = [name for name in sys.modules.keys() & FILES.keys() if name not in self._patched]
        finished = list(_imported()) if new else []
        self.has_unfinished = not dict(finished).keys() >= set(new)
        for name, module in reversed(finished):  # routers first, since requests may be coming in
            patches = Patches()
            if self._patched.setdefault(name, patches) is patches:  # atomic, so that only one thread patches it
                try:
                    _file_for(name).patch(patches, module)
                except Exception as error:  # its insides have changed
                    patches.undo()
                    failures.note("routes", error, library=name.partition(".")[0])

    def undo(self) -> None:
        while self._patched:
            self._patched.popitem()[1].undo()


def adopt(objects: list[object]) -> Request | None:
    """The request that a task serves, given what its coroutines refer to, outermost first, and the task itself."""
    request = None
    for name, module in _imported():
        with tolerating:  # the library's internals have changed, or our file for it has no `adopt`
            request = _file_for(name).adopt(module, objects, request)
    return request

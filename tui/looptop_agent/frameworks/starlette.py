"""Starlette's router.

The template is not read from the ASGI scope: middleware may copy the scope, and for a mount it holds the real path.
"""

from types import ModuleType
from typing import Any

from looptop_agent.frameworks.http import NO_ROUTE, HttpRequest
from looptop_agent.frameworks.wrappers import before, instances
from looptop_agent.patches import Patches


def _note_route(request: HttpRequest, route: Any, *_: object) -> None:
    if not hasattr(route, "dependant"):  # FastAPI's routes have a file of their own
        request.route_to(route.path)


def _note_mount(request: HttpRequest, mount: Any, *_: object) -> None:
    if request.router is None and request.routed is None:
        request.prefix += mount.path
        request.mounted = NO_ROUTE if mount.routes else "/{path}"


def patch(patches: Patches, module: ModuleType) -> None:
    before(patches, module.Route, "handle", _note_route)
    before(patches, module.Mount, "handle", _note_mount)


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    if request:
        for mount in instances(objects, module.Mount):
            _note_mount(request, mount)
        for route in instances(objects, module.Route):
            _note_route(request, route)
    return request

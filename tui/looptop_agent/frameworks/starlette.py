"""Starlette's router. The scope will not do: middleware may copy it, and it has a mount's values, not its template."""

from types import ModuleType
from typing import Any

from looptop_agent.frameworks.request import NO_ROUTE, Request, before, instances
from looptop_agent.patches import Patches


def _note_route(request: Request, route: Any, *_: object) -> None:
    if not hasattr(route, "dependant"):  # FastAPI's routes have a file of their own
        request.route_by(str, route.path)


def _note_mount(request: Request, mount: Any, *_: object) -> None:
    if request.router is None:
        request.prefix += mount.path
        request.mounted = NO_ROUTE if mount.routes else "/{path}"


def patch(patches: Patches, module: ModuleType) -> None:
    before(patches, module.Route, "handle", _note_route)
    before(patches, module.Mount, "handle", _note_mount)


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    if request:
        for mount in instances(objects, module.Mount):
            _note_mount(request, mount)
        for route in instances(objects, module.Route):
            _note_route(request, route)
    return request

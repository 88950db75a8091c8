"""FastAPI's routes. Its mounts are Starlette's."""

from types import ModuleType
from typing import Any

from looptop_agent.frameworks.http import HttpRequest
from looptop_agent.frameworks.wrappers import before, instances
from looptop_agent.patches import Patches


def _note_route(request: HttpRequest, route: Any, scope: Any, *_: object) -> None:
    # Newer versions keep the prefix of include_router apart from the route.
    included = scope.get("fastapi", {}).get("effective_route_context")
    request.route_to(included.path if included is not None and included.original_route is route else route.path)


def patch(patches: Patches, module: ModuleType) -> None:
    before(patches, module.APIRoute, "handle", _note_route)


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    if request:
        # The scope's route is there even when middleware runs the handler in another task.
        for route in instances([request.source.get("route"), *objects], module.APIRoute):
            _note_route(request, route, request.source)
    return request

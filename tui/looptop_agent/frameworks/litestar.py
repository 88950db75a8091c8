"""Litestar's router, which writes the template into the scope."""

from types import ModuleType
from typing import Any

from looptop_agent.frameworks.http import NO_ROUTE, HttpRequest
from looptop_agent.frameworks.wrappers import before
from looptop_agent.patches import Patches


def _template(scope: Any) -> str:
    return str(scope["path_template"] or "/*") if "route_handler" in scope else NO_ROUTE


def _note_route(request: HttpRequest, _router: object, scope: Any, *_: object) -> None:
    request.route_by(_template, scope)


def patch(patches: Patches, module: ModuleType) -> None:
    before(patches, module.ASGIRouter, "__call__", _note_route)


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    if request and type(request.source) is dict and "litestar_app" in request.source:
        request.route_by(_template, request.source)
    return request

"""Quart's router, which is Flask's."""

from types import ModuleType
from typing import Any

from looptop_agent.frameworks.flask import rule_of
from looptop_agent.frameworks.http import HttpRequest
from looptop_agent.frameworks.wrappers import before, instances
from looptop_agent.patches import Patches


def _note_route(request: HttpRequest, context: Any) -> None:
    request.route_by(rule_of, context.request)


def patch(patches: Patches, module: ModuleType) -> None:
    before(patches, module.RequestContext, "match_request", _note_route)


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    if request:
        for context in instances(objects, module.RequestContext):
            _note_route(request, context)
    return request

"""Django's router, under ASGI and WSGI."""

import sys
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.http import NO_ROUTE, HttpRequest
from looptop_agent.frameworks.wrappers import before, instances
from looptop_agent.patches import Patches


def _template(http_request: Any) -> str:
    match = http_request.resolver_match
    return NO_ROUTE if match is None else "/" + str(match.route).removeprefix("^").removesuffix("$")


def _note_route(request: HttpRequest, _handler: object, http_request: Any) -> None:
    request.route_by(_template, http_request)


def patch(patches: Patches, module: ModuleType) -> None:
    before(patches, module.BaseHandler, "get_response", _note_route)
    before(patches, module.BaseHandler, "get_response_async", _note_route)


def adopt(module: ModuleType, objects: list[object], request: HttpRequest | None) -> HttpRequest | None:
    if request:
        for http_request in instances(objects, sys.modules["django.http.request"].HttpRequest):
            request.route_by(_template, http_request)
    return request

"""Flask's router."""

from types import ModuleType
from typing import Any

from looptop_agent.frameworks.http import NO_ROUTE
from looptop_agent.frameworks.wrappers import before
from looptop_agent.patches import Patches


def rule_of(werkzeug_request: Any) -> str:
    rule = werkzeug_request.url_rule
    return NO_ROUTE if rule is None else str(rule.rule)


def patch(patches: Patches, module: ModuleType) -> None:
    context = vars(module).get("RequestContext") or module.AppContext  # one class since Flask 3.2
    before(patches, context, "match_request", lambda request, found: request.route_by(rule_of, found.request))

"""graphql-core, on which Strawberry, Ariadne and Graphene run. An operation renames the HTTP request that carries it.

The name has only the schema's root fields. Aliases and the operation's name are the client's text.
"""

from collections.abc import Hashable
from functools import cache
from types import ModuleType
from typing import Any

from looptop_agent.frameworks.http import HttpRequest
from looptop_agent.frameworks.named import LONGEST_NAME
from looptop_agent.frameworks.wrappers import before, instances
from looptop_agent.patches import Patches
from looptop_agent.request import FAILED, OK, Request

_MAX_FIELDS = 4  # in a name
_MAX_SELECTIONS = 200  # that are read of one operation
_INTROSPECTION = frozenset(("__schema", "__type", "__typename"))


@cache
def _renamed(server_class: Any) -> type[Any]:
    """Returns a subclass for requests that carry an operation, so that other HTTP requests pay nothing for GraphQL."""

    class Operation(server_class):  # type: ignore[misc]
        operation: str
        outcome: str
        resolver_raised = False

        def route(self) -> str | None:
            return None if self.source is None else self.operation

        def name(self) -> str:
            return self.operation

        def conclude(self, result: Any, error: BaseException | None) -> Hashable:
            if super().conclude(result, error):
                self.is_answered = True
            if self.resolver_raised and self.outcome == OK:
                self.outcome = FAILED
            return None

    return Operation


def _note_operation(request: Any, executor: Any, *_: object) -> None:
    """Names the request after its operation. If it carries several, the first one counts."""
    if isinstance(request, HttpRequest) and not request.is_connection and not hasattr(request, "operation"):
        kind = executor.operation.operation.value
        fields = sorted(_root_fields(executor, getattr(executor.schema, f"{kind}_type")))
        shown = ",".join(fields[:_MAX_FIELDS] + ["…"] * (len(fields) > _MAX_FIELDS))
        request.operation = f"GRAPHQL {kind} {shown}".rstrip()[:LONGEST_NAME]  # type: ignore[attr-defined]
        request.__class__ = _renamed(type(request))  # type: ignore[arg-type]


def _root_fields(executor: Any, root_type: Any) -> set[str]:
    known = () if root_type is None else root_type.fields
    selections, names = list(executor.operation.selection_set.selections[:_MAX_SELECTIONS]), set()
    for selection in selections:  # the loop appends each fragment's selections to this list
        if selection.kind == "field":
            names.add(selection.name.value)
            continue
        fragment = executor.fragments.get(selection.name.value) if selection.kind == "fragment_spread" else selection
        if fragment is not None:
            inner = getattr(fragment, "definition", fragment).selection_set.selections
            selections += inner[: _MAX_SELECTIONS - len(selections)]
    names = {name for name in names if name in known or name in _INTROSPECTION}
    return names - {"__typename"} or names


def _note_error(request: Any, executor: Any, error: Any, *others: Any) -> None:
    """Marks the request as failed if a root field's resolver raised.

    A GraphQLError does not count: like a 4xx status, it is how the app refuses a request on purpose.
    """
    path = next((each for each in others if type(each).__name__ == "Path"), None)
    is_root = len(error.path or ()) == 1 if path is None else path.prev is None
    cause = error.original_error if _is_graphql_error(error) else error
    if is_root and cause is not None and not _is_graphql_error(cause) and hasattr(request, "operation"):
        request.resolver_raised = True


def _is_graphql_error(error: object) -> bool:
    return any(each.__name__ == "GraphQLError" for each in type(error).__mro__)


def _executor_class(module: ModuleType) -> Any:
    """`ExecutionContext` was renamed to `Executor` in 3.3."""
    return vars(module).get("Executor") or module.ExecutionContext


def patch(patches: Patches, module: ModuleType) -> None:
    before(patches, _executor_class(module), "execute_operation", _note_operation, is_router=False)
    before(patches, _executor_class(module), "handle_field_error", _note_error, is_router=False)


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    for executor in instances(objects, _executor_class(module)):
        _note_operation(request, executor)
    return request

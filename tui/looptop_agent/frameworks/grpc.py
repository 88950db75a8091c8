"""grpc.aio's server. It is compiled, but calls its own functions through its module, where they can be wrapped."""

import gc
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial, wraps
from types import CoroutineType, ModuleType
from typing import Any

from looptop_agent import failures
from looptop_agent.frameworks.http import NO_ROUTE
from looptop_agent.frameworks.named import LONGEST_NAME, NamedRequest
from looptop_agent.frameworks.wrappers import instances, named_after
from looptop_agent.own_words import own_words
from looptop_agent.patches import Patches
from looptop_agent.probes.stacks import RPC_TASK
from looptop_agent.request import ABANDONED, FAILED, Request, current, following

_CORE = "grpc._cython.cygrpc"
_UNKNOWN = 2
# The statuses that are the server's fault: unknown, deadline exceeded, unimplemented, internal, unavailable, data loss.
_SERVER_FAULTS = frozenset((_UNKNOWN, 4, 12, 13, 14, 15))
_CLIENT_LEFT = ("CancelledError", "ExecuteBatchError")  # grpc cancels the handler, or cannot send its answer
_UNARY_ANSWER = "_finish_handler_with_unary_response"


class _Rpc(NamedRequest):
    """`source` is grpc's state object for the call, and `link` is the handler's context."""

    begun = False
    _path: str | None = None  # the path that the client sent, if it is not a registered method
    _has_handler = False

    def __init__(self, state: object, weight: int) -> None:
        super().__init__(state, weight, f"RPC {NO_ROUTE}")

    def note_method(self, method: str, *others: object) -> None:
        if _is_registered(method, others):
            self.routed = f"RPC {method}"[:LONGEST_NAME]
        else:
            self._path = method[:LONGEST_NAME]

    def note_handler(self, arguments: Iterable[object]) -> None:
        self._has_handler = True
        self.link = next(instances(arguments, sys.modules[_CORE]._ServicerContext), None)

    def note_sent(self, state: object, *_: object) -> None:
        self.begun |= state is self.source  # the handler's own calls to other servers send in the same way

    def name(self) -> str | None:
        """A generic handler or an interceptor may accept any path, so one that is not registered keeps only own
        words."""
        if self._path is None or not self._has_handler:
            return self.routed
        masked = own_words.mask(self._path)
        return masked and f"RPC {masked}"

    def answer_begun(self) -> bool:
        return self.begun

    def conclude(self, result: object, error: BaseException | None) -> Hashable:
        if type(error).__name__ in _CLIENT_LEFT:
            self.outcome = self.outcome if self.begun else ABANDONED
            return None
        status = None if self.link is None else self.link.code()
        code = getattr(status, "value", [status])[0]
        self.is_answered = True
        if (code or (_UNKNOWN if error else 0)) in _SERVER_FAULTS:
            self.outcome = FAILED
        return None


def _is_registered(method: str, holders: Iterable[object]) -> bool:
    """`holders` has the server's list of generic handlers, or in newer versions a resolver that holds that list."""
    for holder in holders:
        for table in gc.get_referents(holder) if type(holder).__name__ == "_MethodResolver" else [holder]:
            if type(table) is dict and method in table:
                return True
            for handler in table if type(table) is list else ():
                if type(handler).__name__ == "DictionaryGenericHandler" and method in handler._method_handlers:
                    return True
    return False


def patch(patches: Patches, module: ModuleType) -> None:
    core = sys.modules[_CORE]
    for name, wrapper_for in {
        "_handle_rpc": partial(_follow_rpcs, core.RPCState),
        "_find_method_handler": partial(_before, _Rpc.note_method),
        _UNARY_ANSWER: _around_handler,
        "_finish_handler_with_stream_responses": _around_handler,
        "_send_message": partial(_before, _Rpc.note_sent),
        "_send_initial_metadata": partial(_before, _Rpc.note_sent),
    }.items():
        original = getattr(core, name)
        patches.replace(core, name, wraps(original)(wrapper_for(original)))  # type: ignore[operator]


def _follow_rpcs(state_class: type, handle: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any) -> Any:
        if not (weight := next(following.weights)):
            return handle(*args)
        return named_after(handle, _Rpc(next(instances(args, state_class), args), weight).follow(handle, args))

    return wrapper


def _note(note: Callable[..., None], *args: object) -> None:
    try:
        if type(rpc := current.get()) is _Rpc and rpc.source is not None:
            note(rpc, *args)
    except Exception as error:
        failures.note("routes", error, library="grpc")


def _before(note: Callable[..., None], function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        _note(note, *args)
        return function(*args, **kwargs)

    return wrapper


def _around_handler(finish: Callable[..., Any]) -> Callable[..., Any]:
    async def call_handler(state: object, handler: object, /, *args: Any, **kwargs: Any) -> Any:
        """Unlike grpc's compiled coroutines, this has a frame. A census reads `handler` from it to find its thread."""
        _note(_Rpc.note_handler, args)
        return await finish(state, handler, *args, **kwargs)

    return call_handler


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    """grpc's coroutines have no frames, only names. Its newer versions also name the task after the method."""
    for task in instances(objects, sys.modules["asyncio"].Task):
        # Not get_coro(), which can crash: see task_name.
        steps = {each.__qualname__: each for each in _compiled_chain(task._coro)}
        if handling := steps.get("_handle_rpc"):
            rpc = _Rpc(task, 1)
            rpc.begun = _UNARY_ANSWER not in steps  # whether a stream has sent anything cannot be read
            rpc.note_handler(())
            if (name := task.get_name()).startswith(f"{RPC_TASK}["):
                rpc.note_method(name[len(RPC_TASK) + 1 : -1], *gc.get_referents(*gc.get_referents(handling)))
            else:
                rpc.routed = None
            return rpc
    return request


def _compiled_chain(coroutine: Any) -> Iterator[Any]:
    while type(coroutine).__name__ == "coroutine":
        if type(coroutine) is not CoroutineType:
            yield coroutine
        coroutine = coroutine.cr_await

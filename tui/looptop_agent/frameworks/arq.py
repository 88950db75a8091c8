"""arq's worker. A job's task runs the app's function directly, with no arq code to hook, so that is wrapped."""

import weakref
from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any

from looptop_agent import failures
from looptop_agent.frameworks.named import NamedRequest
from looptop_agent.frameworks.wrappers import instances, named_after
from looptop_agent.patches import Patches
from looptop_agent.request import Request, following


class _Functions:
    """The registered functions that are wrapped, held weakly, since a program may make many workers."""

    def __init__(self) -> None:
        self._workers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._functions: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._wrappers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._undone = False

    def wrap(self, worker: Any) -> None:
        if not self._undone and id(worker) not in self._workers:
            self._workers[id(worker)] = worker
            for function in worker.functions.values():
                if id(function) not in self._functions:
                    function.coroutine = self._followed(function.coroutine, f"JOB {function.name}")
                    self._functions[id(function)] = function

    def undo(self) -> None:
        self._undone = True
        for function in (reference() for reference in self._functions.valuerefs()):
            if function is not None and function.coroutine in self._wrappers:
                function.coroutine = function.coroutine.__wrapped__

    def _followed(self, job: Callable[..., Any], name: str) -> Callable[..., Any]:
        @wraps(job)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._undone or not (weight := next(following.weights)):
                return job(*args, **kwargs)
            return named_after(job, NamedRequest(object(), weight, name).follow(partial(job, *args, **kwargs)))

        self._wrappers.add(wrapper)
        return wrapper


def patch(patches: Patches, module: ModuleType) -> None:
    functions = _Functions()

    def wrapper_for(run_job: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(worker: Any, /, *args: Any, **kwargs: Any) -> Any:
            try:
                functions.wrap(worker)
            except Exception as error:
                failures.note("routes", error, library="arq")
            return run_job(worker, *args, **kwargs)

        return wrapper

    patches.on_undo(functions.undo)
    patches.wrap(module.Worker, "run_job", wrapper_for)


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    """`run_job` has the function and the job's task among its variables."""
    present = set(map(id, objects))
    for worker in instances(objects, module.Worker):
        if not present.isdisjoint(map(id, worker.job_tasks.values())):
            for function in instances(objects, (module.Function, module.CronJob)):
                return NamedRequest(function, 1, f"JOB {function.name}")
    return request

"""taskiq's receiver, which runs each job in `run_task` and gives its result, also when it raised."""

from collections.abc import Callable, Hashable
from functools import partial
from types import ModuleType
from typing import Any

from looptop_agent import failures
from looptop_agent.frameworks.named import NamedRequest
from looptop_agent.frameworks.wrappers import instances, named_after
from looptop_agent.patches import Patches
from looptop_agent.request import Request, current, following


class _Job(NamedRequest):
    def __init__(self, receiver: Any, message: Any, weight: int) -> None:
        broker, name = receiver.broker, message.task_name  # a middleware may have changed it
        is_registered = name in broker.local_task_registry or name in broker.global_task_registry
        super().__init__(message, weight, f"JOB {name if is_registered else '*'}")

    def conclude(self, result: Any, error: BaseException | None) -> Hashable:
        if error is None and result.is_err:
            # A job raises NoResultError to be queued again, which is no failure. The retry middleware also replaces a
            # real error with one, but that one was never raised, and so has no traceback.
            asked_for_none = type(result.error).__name__ == "NoResultError" and result.error.__traceback__ is not None
            error = None if asked_for_none else result.error
        return super().conclude(result, error)


def patch(patches: Patches, module: ModuleType) -> None:
    patches.wrap(module.Receiver, "run_task", _follow_jobs)


def adopt(module: ModuleType, objects: list[object], request: Request | None) -> Request | None:
    for receiver in instances(objects, module.Receiver):
        for message in instances(objects, module.TaskiqMessage):
            return request or _Job(receiver, message, 1)
    return request


def _follow_jobs(run_task: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            weight = 0 if _is_in_a_request() else next(following.weights)
            job = _Job(args[0], kwargs["message"] if "message" in kwargs else args[2], weight) if weight else None
        except Exception as error:
            job = None
            failures.note("routes", error, library="taskiq")
        if job is None:
            return run_task(*args, **kwargs)
        return named_after(run_task, job.follow(partial(run_task, *args, **kwargs)))

    return wrapper


def _is_in_a_request() -> bool:
    """The in-memory broker can run a job in the task that sent it. Then it is part of that request."""
    outer = current.get()
    if outer is None or outer.tracker is None or outer.task is None:
        return False
    return outer.task() is outer.tracker.current_task()

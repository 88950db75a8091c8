"""Reads a loop's tasks from another thread, and changes nothing."""

import gc
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextvars import Context
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any, Protocol

from looptop_agent.loops.heartbeat import Heartbeat

_PARENT_DEPTH = 3  # futures between a task and the one that awaits it, as in shield(gather(…))


class Tasks(Protocol):
    def references(self) -> Iterable["weakref.ref[Any]"]:
        """To every task of the loop, and perhaps to others."""

    def is_pending(self, task: Any) -> bool:
        """Whether it is of this loop, and has not ended."""

    def waiter(self, task: Any) -> Any:
        """An object that stays the same for as long as the task's present wait. None if it runs, or is ready to."""

    def coroutine(self, task: Any) -> Any: ...

    def context(self, task: Any) -> Context | None: ...

    def parent(self, task: Any) -> Any:
        """The task that awaits it, or that is to, if there is one."""

    def cancelled_in_s(self, task: Any) -> float:
        """By a deadline that the loop keeps apart from the task's frames."""


class AsyncioTasks:
    def __init__(self, loop: Any) -> None:
        self._loop = loop

    def references(self) -> Iterable["weakref.ref[Any]"]:
        asyncio = sys.modules["asyncio"]
        if sys.version_info >= (3, 14):
            return map(weakref.ref, emptying(asyncio.all_tasks(self._loop)))
        # all_tasks() takes 25 times as long as this copy.
        names = vars(asyncio.tasks)
        return emptying(list(names["_scheduled_tasks" if "_scheduled_tasks" in names else "_all_tasks"].data))

    def is_pending(self, task: Any) -> bool:
        return task._loop is self._loop and task._state == "PENDING"

    def waiter(self, task: Any) -> Any:
        return task._fut_waiter

    def coroutine(self, task: Any) -> Any:
        return task._coro

    def context(self, task: Any) -> Context | None:
        return context_of(task)

    def parent(self, task: Any) -> Any:
        futures = [task]
        for _ in range(_PARENT_DEPTH):
            callbacks = [callback for future in futures for callback, _ in future._callbacks or ()]
            futures = []
            for callback in callbacks[:8]:
                if woken := _task_woken_by(callback):
                    return woken
                futures += _futures_set_by(callback)
        return None

    def cancelled_in_s(self, task: Any) -> float:
        return float("inf")


class TrioTasks:
    def __init__(self, runner: Any) -> None:
        self._runner = runner

    def references(self) -> Iterable["weakref.ref[Any]"]:
        return map(weakref.ref, emptying(list(self._runner.tasks)))

    def is_pending(self, task: Any) -> bool:
        return task in self._runner.tasks and not task.name.startswith("<")  # as trio names its own

    def waiter(self, task: Any) -> Any:
        return task._abort_func

    def coroutine(self, task: Any) -> Any:
        return task.coro

    def context(self, task: Any) -> Context | None:
        context: Context = task.context
        return context

    def parent(self, task: Any) -> Any:
        return None if task.parent_nursery is None else task.parent_nursery.parent_task

    def cancelled_in_s(self, task: Any) -> float:
        clock = self._runner.clock
        if type(clock).__name__ != "SystemClock":  # any other may be the app's code
            return float("inf")
        return float(task._cancel_status.effective_deadline() - clock.current_time())


def tasks_of(heartbeat: Heartbeat) -> Tasks:
    return (TrioTasks if heartbeat.runtime == "trio" else AsyncioTasks)(heartbeat.loop)


def emptying(items: list[Any] | set[Any]) -> Iterator[Any]:
    """To free them all at once would hold the GIL for as long as the copy did."""
    while items:
        yield items.pop()


def context_of(task: Any) -> Context | None:
    if sys.version_info >= (3, 12):
        context: Context = task.get_context()
        return context
    # Only the garbage collector's view shows it. A callback's context comes after the task's.
    for each in gc.get_referents(task):
        if type(each) is Context:
            return each
    return getattr(task, "_context", None)  # a task that is written in Python


def _is_future(value: object) -> bool:
    return issubclass(type(value), sys.modules["asyncio"].Future)


def _task_woken_by(callback: Any) -> Any:
    kind = type(callback)
    if kind in (BuiltinMethodType, MethodType) or kind.__name__ == "TaskWakeupMethWrapper":
        owner = callback.__self__
        if issubclass(type(owner), sys.modules["asyncio"].Task):
            return owner
        if type(owner).__module__ == "asyncio.taskgroups":
            return owner._parent_task
    elif kind is FunctionType and callback.__module__ == "anyio._backends._asyncio":
        group = next((each for each in _captured(callback) if type(each).__name__ == "TaskGroup"), None)
        return None if group is None else group.cancel_scope._host_task
    return None


def _futures_set_by(callback: Any) -> list[Any]:
    """The callbacks of gather, wait, wait_for and shield each pass a result on to another future."""
    function, arguments = (callback.func, callback.args) if type(callback) is partial else (callback, ())
    if type(function) is not FunctionType or function.__module__ != "asyncio.tasks":
        return []
    return [each for each in (*arguments, *_captured(function)) if _is_future(each) and not hasattr(each, "_coro")]


def _captured(function: FunctionType) -> Iterator[Any]:
    cells: tuple[CellType, ...] = function.__closure__ or ()
    return iter(gc.get_referents(*cells))

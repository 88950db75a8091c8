"""The tasks of asyncio's loops, and of uvloop's."""

import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from contextvars import Context
from functools import partial
from itertools import chain, compress, islice, repeat
from operator import eq, is_
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

from looptop_agent.atomic import call_once, read_at_once
from looptop_agent.loops.tasks import ForeignWaiter, Limiter, TaskRef, Tasks, in_steps, weakly

_PARENT_DEPTH = 3  # futures between a task and the one that awaits it, as in shield(gather(…))
_MAX_AWAITED = 2000
_FUNCTIONS = ("function", "cython_function_or_method")
_GROUPS = ("TaskGroup", "_AsCompletedIterator")


class AsyncioTasks(Tasks):
    why_unlisted = None

    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._context = Context()
        self._foreign: weakref.WeakKeyDictionary[Any, ForeignWaiter] = weakref.WeakKeyDictionary()  # by task

    def running(self) -> Iterator[TaskRef]:
        return weakly(call_once(self.current()))

    def current(self) -> Callable[[], Any]:
        tasks = sys.modules["asyncio"].tasks
        find = tasks._current_tasks.get if sys.version_info < (3, 14) else sys.modules["_asyncio"].current_task
        return partial(find, self._loop)

    def pending(self, unread: list[TaskRef] | None = None) -> Iterator[list[TaskRef]]:
        asyncio = sys.modules["asyncio"]
        if sys.version_info >= (3, 14):
            yield from in_steps(list(map(weakref.ref, asyncio.all_tasks(self._loop))))
            return
        # all_tasks() takes 25 times as long as this copy, which has the tasks of every loop.
        names = vars(asyncio.tasks)
        for some in in_steps(list(names["_scheduled_tasks" if "_scheduled_tasks" in names else "_all_tasks"].data)):
            # In one step, so that this thread never holds the last reference to another loop's task.
            (own,) = read_at_once(compress(some, map(is_, _fields(some, "_loop"), repeat(self._loop))))
            if unread is not None:
                unread += compress(own, _fields(own, "_log_traceback"))
            yield list(compress(own, map(eq, _fields(own, "_state"), repeat("PENDING"))))

    def lists_ended(self) -> bool:
        if sys.version_info < (3, 12):
            return True
        # A task factory may start tasks eagerly, and one that ends before its first wait is never listed.
        return sys.version_info < (3, 14) and self._loop.get_task_factory() is None

    def is_pending(self, task: Any) -> bool:
        return task._loop is self._loop and task._state == "PENDING"

    def waiter(self, task: Any) -> Any:
        if (waiter := task._fut_waiter) is None or type(waiter).__weakrefoffset__:
            return waiter
        if (known := self._foreign.get(task)) is None or known.id != id(waiter):
            known = self._foreign[task] = ForeignWaiter(waiter)
        return known

    def is_over(self, waiter: Any) -> bool:
        return _is_future(waiter) and waiter._state != "PENDING"

    def awaited_tasks(self, objects: list[Any]) -> list[Any]:
        for _ in range(_PARENT_DEPTH):
            objects = list(islice((inner for each in objects for inner in _behind(each)), _MAX_AWAITED))
            if all(map(_is_task, objects)):
                break
        return [each for each in dict.fromkeys(filter(_is_task, objects)) if self.is_pending(each)]

    def after_step(self, task: Any, function: Callable[[], None]) -> None:
        """Our callback runs after the task's step, since a future calls its callbacks in the order they were added."""
        waiter = task._fut_waiter
        if waiter is None or self.is_over(waiter):
            self._loop.call_soon(function, context=self._context)
        elif _is_future(waiter):  # use Future's own method, since an override would be the app's code
            sys.modules["asyncio"].Future.add_done_callback(waiter, lambda _: function(), context=self._context)

    def coroutine(self, task: Any) -> Any:
        return task._coro

    def context(self, task: Any) -> Context | None:
        if sys.version_info >= (3, 12):
            context: Context = task.get_context()
            return context
        # Only the garbage collector's view shows it. A callback's context comes after the task's.
        for each in gc.get_referents(task):
            if type(each) is Context:
                return each
        return getattr(task, "_context", None)  # a task that is written in Python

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

    def done_callbacks(self, task: Any) -> list[Any]:
        return [callback for callback, _ in task._callbacks or ()]

    def unread_error(self, value: Any) -> BaseException | None:
        is_unread = _is_task(value) and value._loop is self._loop and value._log_traceback
        return value._exception if is_unread else None

    def gathered(self, value: Any) -> list[list[Any]]:
        found: list[list[Any]] = []
        futures = [value]
        for _ in range(_PARENT_DEPTH):
            waiting = (each for each in futures if _is_future(each) and not _is_task(each) and not self.is_over(each))
            lists = [each._children if _is_gathering(each) else list(_behind(each)) for each in waiting]
            found += lists
            # One gather may have 100,000 children, so only the first few are searched for further gathers.
            futures = list(islice(chain.from_iterable(lists), _MAX_AWAITED))
        return found

    def was_cancelled(self, task: Any) -> bool:
        """Always False on Python 3.10. It uses Task's own method, since an override would be the app's code."""
        return sys.version_info >= (3, 11) and _is_task(task) and sys.modules["asyncio"].Task.cancelling(task) > 0

    def is_main(self, task: Any) -> bool:
        callbacks = self.done_callbacks(task)[:8]
        callbacks += [
            outer for each in callbacks for future in _futures_set_by(each) for outer, _ in future._callbacks or ()
        ]
        functions = (each for each in callbacks if type(each).__name__ in _FUNCTIONS)
        return any("run_until_complete" in each.__qualname__ for each in functions)

    def thread_limiter(self) -> Limiter | None:
        """Returns anyio's limiter.

        Its public function for that would need a task on the loop, which the app would see.
        """
        variable = getattr(sys.modules.get("anyio._backends._asyncio"), "_default_thread_limiter", None)
        if variable is None:
            return None
        values = sys.modules["anyio.lowlevel"]._run_vars.get(self._loop, {})
        if (limiter := values.get(variable) or values.get(variable._name)) is None:
            return None
        return Limiter("anyio", limiter, len(limiter._wait_queue), ("/anyio/_backends/_asyncio.py", "run"))


def _fields(references: list[TaskRef], name: str) -> Iterator[Any]:
    """Yields that attribute of each task, or None for a task that has been freed."""
    return map(getattr, map(weakref.ref.__call__, references), repeat(name), repeat(None))


def _is_future(value: object) -> bool:
    return issubclass(type(value), sys.modules["asyncio"].Future)


def _is_task(value: object) -> bool:
    return issubclass(type(value), sys.modules["asyncio"].Task)


def _is_gathering(value: object) -> bool:
    return type(value).__name__ == "_GatheringFuture"


def _behind(value: Any) -> Iterator[Any]:
    """The futures that a group, a set, `gather` or `shield` stands for. A task stands for itself."""
    kind = type(value)
    if _is_task(value):
        yield value
    elif kind is set:
        if value and _is_future(next(iter(value))):
            yield from value
    elif kind.__name__ in _GROUPS and kind.__module__.startswith(("asyncio", "anyio")):
        yield from value._tasks if kind.__name__ == "TaskGroup" else value._todo
    elif _is_gathering(value):
        yield from value._children
    elif _is_future(value):
        for callback, _ in value._callbacks or ():
            if type(callback) is FunctionType and callback.__name__ == "_outer_done_callback":
                yield from (each for each in _captured(callback) if _is_future(each) and each is not value)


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

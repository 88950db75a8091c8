"""How the probes read a loop's tasks. Each kind of loop has a subclass. Only `after_step` changes anything."""

import weakref
from collections.abc import Callable, Iterator
from contextvars import Context
from functools import partial
from operator import is_not
from typing import Any, NamedTuple

from looptop_agent.gc_guard import guard
from looptop_agent.probes.stacks import task_name
from looptop_agent.request import Request, current

TaskRef = weakref.ref[Any]

_TASKS_A_STEP = 256


class ForeignWaiter:
    """Stands for a future of a compiled library's own, such as granian's, which cannot be weakly referenced."""

    def __init__(self, waiter: object) -> None:
        self.id, self.package = id(waiter), type(waiter).__module__.partition(".")[0]


class Limiter(NamedTuple):
    """A library's limit on the jobs that it runs in threads."""

    name: str
    limiter: Any  # has `total_tokens` and `borrowed_tokens`
    queued: int
    worker: tuple[str, str]  # the end of a file's path, and the function in it that runs a job


class Tasks:
    """This base class suits a loop whose tasks cannot be listed."""

    why_unlisted: str | None = "this kind of loop keeps no list of its tasks."

    # These three are for any thread.

    def running(self) -> Iterator[TaskRef]:
        """Yields the task that runs, if any. It must be a lazy chain of built-ins: see atomic.py."""
        return iter(())

    def name(self, task: Any) -> str | None:
        return task_name(task)

    def request(self, task: Any) -> Request | None:
        """The request that it serves, until that ends."""
        context = self.context(task)
        request = None if context is None else guard.borrow(context.get(current))
        return None if request is None or request.source is None else request

    # The rest are for the loop's thread.

    def pending(self, unread: list[TaskRef] | None = None) -> Iterator[list[TaskRef]]:
        """Yields the tasks that have not ended, a few at a time. Adds those with an unread error to `unread`."""
        return iter(())

    def lists_ended(self) -> bool:
        """Whether `pending` finds every task that has ended with an unread error."""
        return True

    def is_pending(self, task: Any) -> bool:
        raise NotImplementedError

    def waiter(self, task: Any) -> Any:
        """An object that stays the same for as long as the task's present wait. None if it runs, or is ready to."""
        raise NotImplementedError

    def is_over(self, waiter: Any) -> bool:
        """Whether the wait has ended, so that its task only waits for its turn on the loop."""
        return False

    def current(self) -> Callable[[], Any]:
        """A built-in that gives the running task. It is called for each request."""
        raise NotImplementedError

    def awaited_tasks(self, objects: list[Any]) -> list[Any]:
        """Returns the pending tasks among these objects, and those that a future or a task group among them waits
        for."""
        return []

    def after_step(self, task: Any, function: Callable[[], None]) -> None:
        """Calls the function once, as soon as the task has run again."""
        raise NotImplementedError

    def forget_steps(self) -> None:
        """From any thread, drops what `after_step` has arranged. One of its calls may still come."""

    def coroutine(self, task: Any) -> Any:
        raise NotImplementedError

    def context(self, task: Any) -> Context | None:
        return None

    def parent(self, task: Any) -> Any:
        """Returns the task that awaits this one, or whose task group has it, if there is one."""
        return None

    def done_callbacks(self, task: Any) -> list[Any]:
        return []

    def unread_error(self, value: Any) -> BaseException | None:
        """Returns the exception of a task that failed, if nobody has read it. This does not mark it as read."""
        return None

    def gathered(self, value: Any) -> list[list[Any]]:
        """For a pending future such as `gather`'s, returns its lists of the futures whose results it collects."""
        return []

    def was_cancelled(self, task: Any) -> bool:
        return False

    def is_main(self, task: Any) -> bool:
        """Whether the loop runs only until this task ends, alone or with others."""
        return False

    def cancelled_in_s(self, task: Any) -> float:
        """Returns the time until a deadline cancels the task, where the loop keeps that outside the task's frames."""
        return float("inf")

    def thread_limiter(self) -> Limiter | None:
        return None


def weakly(tasks: Iterator[Any]) -> Iterator[TaskRef]:
    """Yields a weak reference to each task, and skips None."""
    return map(weakref.ref, filter(partial(is_not, None), tasks))


def in_steps(references: list[TaskRef]) -> Iterator[list[TaskRef]]:
    """Yields the list in pieces, and frees each piece. To free them all at once would hold the loop for long."""
    while references:
        yield references[-_TASKS_A_STEP:]
        del references[-_TASKS_A_STEP:]

"""Tasks that go on although they were cancelled, while the program is on its way out.

At any other time a cancelled task says little: timeouts cancel too, and some programs use a cancellation as a signal.
"""

import _signal  # type: ignore[import-not-found]
import sys
import threading
from collections.abc import Generator
from functools import partial
from itertools import chain, islice
from types import MethodType
from typing import Any

from looptop_agent.app_errors import tolerating
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.loops.tasks import TaskRef, Tasks
from looptop_agent.probes.stacks import outwards
from looptop_agent.probes.waits.chain import class_names, innermost_own, objects_in
from looptop_agent.probes.waits.group import Group
from looptop_agent.probes.waits.register import Register
from looptop_agent.probes.waits.wait import Place, chain_of

_RUNNING_FRAMES = 3  # run_forever, run_until_complete and its caller
_CANCELS_ALL = frozenset(("_cancel_all_tasks", "_cancel_tasks"))  # asyncio.run's, and aiohttp's
_MAX_DEPTH = 4  # how far to follow a chain of tasks that await one another, from the main one
_TASKS_A_STEP = 32


class CancelledTasks:
    """Follows the cancelled tasks of one loop from one census to the next."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self._tasks = heartbeat.tasks
        self._since: dict[TaskRef, float] = {}
        self.is_main_thread = heartbeat.ident == threading.main_thread().ident
        callers = [frame.f_code for frame in islice(outwards([heartbeat.base]), _RUNNING_FRAMES)]
        self._cancelled_all = any(code.co_name in _CANCELS_ALL for code in callers)
        # A program may do the same by hand: cancel its tasks, and run the loop again until they have ended.
        self._may_have_cancelled = any({"cancel", "run_until_complete"} <= set(code.co_names) for code in callers)

    def mark(
        self, register: Register, groups: dict[Place, Group], server_stops: bool, at: float
    ) -> Generator[None, None, None]:
        before, self._since = self._since, {}
        if not self.is_main_thread:
            return
        awaited = {each for group in groups.values() for each in self._cancelled_by_main(group)}
        is_ending = self._cancelled_all or server_stops or _was_interrupted()
        if not (awaited or is_ending or self._may_have_cancelled):
            return
        waits = chain.from_iterable(shard.values() for shard in register.shards)
        for index, wait in enumerate(waits):
            with tolerating:  # it has ended
                if wait.task in awaited or self._is_holding_up(wait.task(), is_ending):
                    since = self._since[wait.task] = before.get(wait.task, at)
                    groups[wait.place].note_outlived("cancellation", since)
            if not index % _TASKS_A_STEP:
                yield

    def _is_holding_up(self, task: Any, is_ending: bool) -> bool:
        """Whether the task was cancelled, and the exit waits for it.

        Python 3.10 does not record a cancellation, so there this is known only once all tasks have been cancelled.
        """
        tasks = self._tasks
        if not (self._cancelled_all if sys.version_info < (3, 11) else tasks.was_cancelled(task)):
            return False
        return bool(tasks.done_callbacks(task)) if is_ending else self._may_have_cancelled and tasks.is_main(task)

    def _cancelled_by_main(self, group: Group) -> list[TaskRef]:
        with tolerating:  # it has ended
            if group.oldest.place.kind.on_tasks and self._tasks.is_main(task := group.oldest.task()):
                return list(map(TaskRef, _awaited_after_cancel(self._tasks, task)))
        return []


def _awaited_after_cancel(tasks: Tasks, task: Any) -> list[Any]:
    """Returns the tasks that this task has cancelled and now awaits, directly or through other tasks."""
    for _ in range(_MAX_DEPTH):
        links = chain_of(tasks, task)
        own = innermost_own(links)
        in_group = bool(links) and links[-1][0].co_filename.endswith("/asyncio/taskgroups.py")
        if in_group and not any(_is_aborting(each) for each in objects_in(links[-1:])):
            return []
        cancels = in_group or (own >= 0 and "cancel" in links[own][0].co_names)
        if not cancels and "_asyncio.Task" not in class_names(tasks.waiter(task)):
            return []
        if any(code.co_name in ("wait_for", "_cancel_and_wait") for code, _ in links[own + 1 :]):
            return []  # a timeout cancels too
        awaited = tasks.awaited_tasks([tasks.waiter(task), *objects_in(links[own + 1 :][-1:])])
        if cancels and awaited and all(map(tasks.was_cancelled, awaited)):
            return awaited
        if len(awaited) != 1:
            break
        task = awaited[0]
    return []


def _is_aborting(value: Any) -> bool:
    return type(value).__module__ == "asyncio.taskgroups" and bool(value._aborting)


def _was_interrupted() -> bool:
    """On Ctrl+C, asyncio.run cancels the main task, and counts that in the object whose method handles the signal."""
    handler = _signal.getsignal(_signal.SIGINT)
    method = handler.func if type(handler) is partial else None
    runner: Any = method.__self__ if type(method) is MethodType else None
    return type(runner).__module__ == "asyncio.runners" and bool(runner._interrupt_count)

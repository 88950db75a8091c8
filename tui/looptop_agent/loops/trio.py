"""trio's loops, each known by its Runner.

The beats are taken in its wait for I/O. A task or a timer of the agent's would keep trio's test helpers
from ever finding that all tasks are blocked.
"""

import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from contextvars import Context
from functools import cache, partial
from types import FrameType
from typing import Any

from looptop_agent.loops.doze import DozingHost
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.loops.tasks import Limiter, TaskRef, Tasks, in_steps, weakly
from looptop_agent.loops.waiting import WaitingHeartbeat
from looptop_agent.probes.stacks import can_read_other_threads, frames_using, outwards
from looptop_agent.transport.protocol import monotonic

_CORE = "trio._core._run"

_heartbeats: dict[int, "TrioHeartbeat"] = {}  # by the id of the I/O manager


def current_loop() -> Any:
    """The runner is read from trio's hook for async generators, which trio sets before it records the current
    runner."""
    finalizer: Any = sys.get_asyncgen_hooks().finalizer
    if getattr(finalizer, "__module__", None) != "trio._core._asyncgens":
        return None
    held = (cell.cell_contents for cell in finalizer.__closure__)
    return next((value for value in held if type(value) is sys.modules[_CORE].Runner), None)


def running_loops() -> Iterator[Any]:
    if runner := current_loop():
        yield runner
    for frame in frames_using(frozenset(["unrolled_run"])):
        if _is_run(frame):
            yield frame.f_locals["runner"]
    if not can_read_other_threads():
        kind = sys.modules[_CORE].Runner
        yield from (each for each in gc.get_referrers(kind) if type(each) is kind and each.tasks)


def call_soon(runner: Any, function: Callable[[], object]) -> None:
    runner.entry_queue.run_sync_soon(function)


def begin_heartbeat(host: DozingHost, runner: Any, caller: FrameType | None, adopted: bool) -> Heartbeat | None:
    # A guest run waits on another thread, and its callbacks are those of its host's loop.
    return None if runner.is_guest else TrioHeartbeat(host, runner, _run_frame(caller), adopted)


def _run_frame(innermost: FrameType | None) -> FrameType | None:
    return next(filter(_is_run, outwards([innermost])), None)


def _is_run(frame: FrameType) -> bool:
    return frame.f_code.co_name == "run" and frame.f_globals.get("__name__") == _CORE


@cache
def _watched_class(manager_class: type) -> type:
    """An I/O manager has slots, so one of them can be given another method only by changing its class."""

    def get_events(manager: Any, timeout: float) -> Any:
        return _heartbeats[id(manager)].get_events(timeout)

    return type(manager_class.__name__, (manager_class,), {"__slots__": (), "get_events": get_events})


class _Steps:
    """A trio instrument that calls a function after a task's next step.

    It is installed only while it has such a function.
    """

    def __init__(self, runner: Any) -> None:
        self.functions: weakref.WeakKeyDictionary[Any, Callable[[], None]] = weakref.WeakKeyDictionary()
        self._instruments = runner.instruments

    def add(self, task: Any, function: Callable[[], None]) -> None:
        self.functions[task] = function
        self._instruments.add_instrument(self)

    def after_task_step(self, task: Any) -> None:
        if function := self.functions.pop(task, None):
            function()
        if not self.functions:  # only here, since the runner reads its instruments without a lock
            self._instruments.remove_instrument(self)


class TrioTasks(Tasks):
    why_unlisted = None

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._run_context = vars(sys.modules[_CORE].GLOBAL_RUN_CONTEXT)  # this thread's part of a thread-local
        self._steps = _Steps(runner)

    def running(self) -> Iterator[TaskRef]:
        return weakly(map(self._run_context.get, ["task"]))

    def current(self) -> Callable[[], Any]:
        return partial(self._run_context.get, "task")

    def pending(self, unread: list[TaskRef] | None = None) -> Iterator[list[TaskRef]]:
        return in_steps(list(map(weakref.ref, self._runner.tasks)))

    def is_pending(self, task: Any) -> bool:
        return task in self._runner.tasks and not task.name.startswith("<")  # trio's own tasks are named <…>

    def waiter(self, task: Any) -> Any:
        return task._abort_func

    def awaited_tasks(self, objects: list[Any]) -> list[Any]:
        nursery = sys.modules[_CORE].Nursery
        # anyio's task group keeps a nursery in `_nursery`.
        inner: Iterator[Any] = (
            getattr(each, "_nursery", None) for each in objects if type(each).__module__ == "anyio._backends._trio"
        )
        return [task for each in (*objects, *inner) if type(each) is nursery for task in each._children]

    def after_step(self, task: Any, function: Callable[[], None]) -> None:
        self._steps.add(task, function)

    def forget_steps(self) -> None:
        self._steps.functions = weakref.WeakKeyDictionary()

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

    def thread_limiter(self) -> Limiter | None:
        """trio's public function for this would need a task on the loop, which the app would see."""
        if (limiter := self._runner._locals.get(sys.modules["trio._threads"]._limiter_local)) is None:
            return None
        return Limiter("trio", limiter, len(limiter._lot), ("/trio/_threads.py", "worker_fn"))


class TrioHeartbeat(WaitingHeartbeat):
    runtime = "trio"
    _call: tuple[float, Callable[[], None]] | None = None  # the time in seconds, and a probe's function to call then

    def call_at(self, at: float, function: Callable[[], None]) -> None:
        self._call = at / 1000, function

    def call_soon(self, function: Callable[[], object]) -> None:
        call_soon(self.loop, function)

    def is_running(self) -> bool:
        return bool(self.loop.tasks)

    def wakeup_sockets(self) -> list[Any]:
        return [self.loop.entry_queue.wakeup.write_sock]

    def get_events(self, timeout: float) -> Any:
        """Waits for I/O, and calls a probe's function when it is due.

        It never returns early with no events, since trio would take that to mean that its time is up.
        """
        deadline = monotonic() + timeout
        while (call := self._call) and call[0] < deadline and not self.removed:
            if (left_s := call[0] - monotonic()) > 0 and (events := self._get_events(left_s)):
                return events
            self._call = None
            call[1]()
            timeout = max(deadline - monotonic(), 0)
        return self._get_events(timeout)

    def _get_events(self, timeout: float) -> Any:
        events = self._wait(0) if timeout == 0 else self._wait_and_beat(timeout)
        if (due := self._next_beat_s()) is not None and monotonic() >= due:
            self._beat()
        self._turns += 1
        self._events += len(events)
        return events

    def remove(self) -> None:
        super().remove()
        if _heartbeats.get(id(self.loop.io_manager)) is self:
            self.loop.io_manager.__class__ = self._manager_class
            del _heartbeats[id(self.loop.io_manager)]

    def _find_tasks(self) -> Tasks:
        return TrioTasks(self.loop)

    def _first_timer(self) -> None:
        return None

    def _measure_idle(self) -> Callable[[], float]:
        manager = self.loop.io_manager
        if earlier := _heartbeats.get(id(manager)):
            earlier.remove()
        self._wait, self._manager_class = manager.get_events, manager.__class__
        _heartbeats[id(manager)] = self
        manager.__class__ = _watched_class(self._manager_class)
        return lambda: self._idle_s * 1e9

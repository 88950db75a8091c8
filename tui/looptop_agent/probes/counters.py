"""What lag does not show: thread pools and tasks. Read from the agent's thread, and never changed."""

import asyncio
import gc
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from looptop_agent.probes.stacks import current_frames
from looptop_agent.transport.protocol import Message
from looptop_agent.unpatched import time

_REPORT_MS = 1000
_TASK_COST_SHARE = 0.002  # counting walks every task, so many tasks are counted less often


class Counters:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queued_since: dict[str, float] = {}
        self._report_due = 0.0
        self._tasks: int | None = None
        self._tasks_due = 0.0

    def read(self, at: float) -> Message | None:
        """Looks at the queues on each call. Reports every second, and while work is waiting."""
        executor, limiter = _default_executor(self._loop), _anyio_limiter(self._loop)
        queues = {
            "executor": executor._work_queue.qsize() if executor else 0,
            "anyio": len(limiter._wait_queue) if limiter else 0,
        }
        had_queue = bool(self._queued_since)
        self._queued_since = {name: self._queued_since.get(name, at) for name, size in queues.items() if size}
        if at < self._report_due and not had_queue:
            return None
        self._report_due = at + _REPORT_MS
        pools = [
            {
                "name": name,
                "busy": busy,
                "size": size,
                "queued": queues[name],
                "waiting": round(at - self._queued_since.get(name, at), 2),
            }
            for name, busy, size in _usage(executor, limiter)
        ]
        return {"tasks": self._count_tasks(at), "pools": pools}

    def _count_tasks(self, at: float) -> int | None:
        if at >= self._tasks_due:
            began_s = time.thread_time()
            with suppress(RuntimeError):  # the set of tasks kept changing
                self._tasks = len(asyncio.all_tasks(self._loop))
            self._tasks_due = at + (time.thread_time() - began_s) * 1000 / _TASK_COST_SHARE
        return self._tasks


def _usage(executor: Any, limiter: Any) -> Iterator[tuple[str, int, int | None]]:
    if executor:
        frames = current_frames()
        tops = [frames.get(thread.ident) for thread in tuple(executor._threads)]
        yield "executor", sum(1 for top in tops if top and top.f_code.co_name != "_worker"), executor._max_workers
    if limiter:
        size = limiter.total_tokens
        yield "anyio", limiter.borrowed_tokens, None if size == float("inf") else int(size)


def _default_executor(loop: Any) -> Any:
    module = sys.modules.get("concurrent.futures.thread")
    kind = getattr(module, "ThreadPoolExecutor", ())
    # uvloop keeps its executor in a C field, which only the garbage collector's view shows.
    held = [loop._default_executor] if hasattr(loop, "_default_executor") else gc.get_referents(loop)
    # After shutdown, the queue holds a marker that is not work.
    return next((item for item in held if isinstance(item, kind) and not item._shutdown), None)


def _anyio_limiter(loop: Any) -> Any:
    """anyio's public way to its limiter needs a task on the loop, which the app would see."""
    try:
        variable = sys.modules["anyio._backends._asyncio"]._default_thread_limiter
        values = sys.modules["anyio.lowlevel"]._run_vars[loop]
        limiter = values.get(variable) or values.get(variable._name)
    except (AttributeError, KeyError):
        return None
    return limiter if hasattr(limiter, "_wait_queue") else None

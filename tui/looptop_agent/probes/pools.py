"""Finds the thread and process pools that a loop sends work to. It patches nothing, and only reads their fields."""

import gc
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from threading import Thread
from typing import Any, NamedTuple

from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.stacks import can_read_other_threads, current_frames, outwards
from looptop_agent.probes.threads import app_threads

_JOBS_LOOKED_AT = 20  # at each end of a queue, to see who waits for them
_LONGEST_QUEUE_COPIED = 100_000


class Pool(NamedTuple):
    name: str
    kind: str
    size: int | None
    queued: int
    busy: int | None
    threads: list[int]  # the idents of those that run a job


class Pools:
    """An executor belongs to the loop once the loop is seen to await a job in it. With no queue, any is listed."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat
        self._own: weakref.WeakSet[Any] = weakref.WeakSet()
        self._names: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()

    def read(self) -> list[Pool]:
        pools: list[Pool] = []
        for find in self._thread_pools, self._process_pools, self._limiters:
            with suppress(Exception):  # they read private fields of other people's classes
                pools.extend(find())
        return pools

    def _thread_pools(self) -> Iterator[Pool]:
        module = sys.modules.get("concurrent.futures.thread")
        if module is None:
            return
        executors = {}
        if (default := _default_executor(self._heartbeat.loop, module.ThreadPoolExecutor)) is not None:
            executors[id(default)] = default
        for thread in app_threads():
            if getattr(thread, "_target", None) is module._worker and (executor := _executor_of(thread)) is not None:
                executors[id(executor)] = executor
        frames = current_frames() if executors else {}
        for executor in executors.values():
            if executor._shutdown:  # its queue holds a marker that is not work
                continue
            queued = executor._work_queue.qsize()
            if executor is default or self._is_own(executor, queued, _queued_jobs(executor._work_queue)):
                tops = ((thread.ident, frames.get(thread.ident)) for thread in tuple(executor._threads))
                threads = [ident for ident, top in tops if top and top.f_code.co_name != "_worker"]
                name = "executor" if executor is default else self._name(executor, executor._thread_name_prefix)
                busy = len(threads) if can_read_other_threads() else None
                yield Pool(name, "thread", executor._max_workers, queued, busy, threads)

    def _process_pools(self) -> Iterator[Pool]:
        manager_class = getattr(sys.modules.get("concurrent.futures.process"), "_ExecutorManagerThread", ())
        managers: list[Any] = [thread for thread in app_threads() if isinstance(thread, manager_class)]
        for manager in managers:
            if (executor := manager.executor_reference()) is not None:
                jobs, size = manager.pending_work_items, executor._max_workers
                busy, queued = min(len(jobs), size), max(len(jobs) - size, 0)
                if self._is_own(executor, queued, _pending_jobs(jobs)):
                    yield Pool(self._name(executor, type(executor).__name__), "process", size, queued, busy, [])

    def _limiters(self) -> Iterator[Pool]:
        """anyio's and trio's public ways to their limiters need a task on the loop, which the app would see."""
        loop = self._heartbeat.loop
        if self._heartbeat.runtime == "trio":
            limiter = loop._locals[sys.modules["trio._threads"]._limiter_local]
            name, queued, worker = "trio", len(limiter._lot), ("trio._threads", "worker_fn")
        else:
            variable = sys.modules["anyio._backends._asyncio"]._default_thread_limiter
            values = sys.modules["anyio.lowlevel"]._run_vars[loop]
            limiter = values.get(variable) or values.get(variable._name)
            name, queued, worker = "anyio", len(limiter._wait_queue), ("anyio._backends._asyncio", "run")
        size = None if limiter.total_tokens == float("inf") else int(limiter.total_tokens)
        threads = list(_threads_inside(worker, besides=self._heartbeat.ident)) if queued else []
        yield Pool(name, "thread", size, queued, limiter.borrowed_tokens, threads)

    def _is_own(self, executor: Any, queued: int, jobs: Iterable[Any]) -> bool:
        if executor not in self._own and any(_is_awaited_on(self._heartbeat.loop, job) for job in jobs):
            self._own.add(executor)
        return not queued or executor in self._own

    def _name(self, executor: Any, wanted: str) -> str:
        """Two pools never share one."""
        if executor not in self._names:
            taken = {"executor", "anyio", "trio", *self._names.values()}
            names = (f"{wanted} {number}" if number > 1 else str(wanted) for number in range(1, len(taken) + 2))
            self._names[executor] = next(name for name in names if name not in taken)
        return self._names[executor]


def _default_executor(loop: Any, kind: type) -> Any:
    # uvloop keeps its executor in a C field, which only the garbage collector's view shows.
    held = [loop._default_executor] if hasattr(loop, "_default_executor") else gc.get_referents(loop)
    return next((item for item in held if issubclass(type(item), kind)), None)


def _executor_of(worker: Thread) -> Any:
    arguments = getattr(worker, "_args", ())
    return arguments[0]() if arguments else None


def _queued_jobs(queue: Any) -> Iterator[Any]:
    """A SimpleQueue shows its items only to the garbage collector: as they are, or in a list."""
    if not 0 < queue.qsize() < _LONGEST_QUEUE_COPIED:
        return
    held = gc.get_referents(queue)
    yield from _both_ends(next((item for item in held if type(item) is list), held))


def _pending_jobs(jobs: dict[int, Any]) -> Iterator[Any]:
    if len(jobs) < _LONGEST_QUEUE_COPIED:
        yield from _both_ends(list(jobs.values()))


def _both_ends(items: list[Any]) -> list[Any]:
    return items[:_JOBS_LOOKED_AT] + items[-_JOBS_LOOKED_AT:]


def _is_awaited_on(loop: object, job: Any) -> bool:
    """asyncio waits for a job by a callback whose closure holds the loop."""
    for callback in tuple(getattr(getattr(job, "future", None), "_done_callbacks", ())):
        for cell in getattr(callback, "__closure__", None) or ():
            with suppress(ValueError):  # an empty cell
                if cell.cell_contents is loop:
                    return True
    return False


def _threads_inside(function: tuple[str, str], besides: int) -> Iterator[int]:
    for ident, top in current_frames().items():
        called = ((frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in outwards(top))
        if ident != besides and function in called:
            yield ident

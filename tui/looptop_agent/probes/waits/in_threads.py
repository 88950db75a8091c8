"""Finds the line of the thread that a request awaits. Such a request makes progress whenever that line changes."""

import gc
import weakref
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from looptop_agent.app_errors import tolerating
from looptop_agent.paths import STANDARD_LIBRARY, is_own
from looptop_agent.probes.stacks import Frame, Line, describe_stack, read_stack
from looptop_agent.probes.threads import app_threads, thread_cpu_s
from looptop_agent.probes.waits.chain import Link, class_names, stack_of, variables
from looptop_agent.probes.waits.kinds import executor_callback
from looptop_agent.probes.waits.register import Register, ThreadSighting
from looptop_agent.probes.waits.wait import Wait, full_chain

_POOLS = ("/concurrent/futures/thread.py", "/anyio/_backends/_asyncio.py", "/trio/_core/_thread_cache.py")
# A thread that waits in one of these has called back into the loop, where the request has another task.
_BACK_ON_THE_LOOP = ("/asgiref/current_thread_executor.py", "/anyio/from_thread.py", "/trio/_threads.py")
_MAX_THREADS = 128
_SEARCHED_LINKS = 4  # innermost library frames that are searched for the function given to the pool


class Spot(NamedTuple):
    line: object  # the innermost of the app's own. None if the thread only waits for the loop.
    stack: list[Frame]  # the thread's, and then the await chain
    since: float


class Job:
    """The clues to which thread runs the job that a task awaits. It keeps nothing of the app's alive."""

    def __init__(self, links: list[Link], own: int, waiter: Any) -> None:
        values = [] if own == len(links) - 1 else variables(links[-1][1])
        self.thread = _thread_among(values)  # its ident, where the pool tells
        self._future = next(map(weakref.ref, _executor_futures([waiter, *values])), None)
        # If the pool does not record the thread, look for one that runs a function which the task refers to or names.
        searched = [*links[own : own + 1], *links[own + 1 :][-_SEARCHED_LINKS:]] if self.thread is None else []
        self._codes = {id(code) for _, owner in searched for code in codes_among(variables(owner))}
        self._codes.update(map(id, links[own][0].co_consts if own >= 0 else ()))
        self._names = links[own][0].co_names if own >= 0 else ()

    def is_queued(self) -> bool:
        future = self._future() if self._future else None
        return future is not None and future._state == "PENDING"

    def may_be(self, function: CodeType | None) -> bool:
        return function is not None and (id(function) in self._codes or function.co_name in self._names)


class Threads:
    """The stacks of the app's threads, as one census read them."""

    def __init__(self, register: Register, at: float) -> None:
        self._register, self._at = register, at
        self._stacks: dict[int, list[Line]] = {}
        self._functions: dict[int, CodeType | None] = {}
        self._taken: set[int] = set()

    def read(self) -> Iterator[None]:
        before, self._register.threads = self._register.threads, {}
        for thread in app_threads()[-_MAX_THREADS:]:
            stack = self._stacks[thread.ident] = read_stack(thread.ident)
            self._functions[thread.ident] = job_function([code for code, _, _ in stack])
            own = next(((code.co_filename, line) for code, line, _ in stack if is_own(code.co_filename)), None)
            seen = ThreadSighting(own, self._at, thread_cpu_s(thread.native_id), self._at)
            if (old := before.get(thread.ident)) and old.line == own:
                seen = seen._replace(
                    since=old.since, idle_since=old.idle_since if old.cpu_s == seen.cpu_s else self._at
                )
            self._register.threads[thread.ident] = seen
            yield

    def find(self, wait: Wait) -> Spot | None:
        """None if its thread is not known, or runs no line of the app's. Ask for the oldest waits first."""
        with tolerating:  # it has ended
            task = wait.task()
            if wait() is self._register.tasks.waiter(task):
                return self._find(wait, *full_chain(self._register.tasks, task))
        return None

    def _find(self, wait: Wait, links: list[Link], own: int) -> Spot | None:
        job = Job(links, own, wait())
        if job.is_queued():
            return None
        exact, stacks = job.thread, self._stacks
        candidates = [exact] if exact in stacks else [ident for ident in stacks if job.may_be(self._functions[ident])]
        seen = self._register.threads
        free = (each for each in candidates if each == exact or each not in self._taken)
        if (ident := min(free, key=lambda each: seen[each].idle_since, default=None)) is None:
            return None
        self._taken.add(ident)
        stack, line = self._stacks[ident], seen[ident].line
        if is_back_on_the_loop(stack):
            return Spot(None, [], self._at)
        # If several threads run the function, one may be at the same line for a new short job each time. So there it
        # counts as standing only while it uses no CPU.
        since = max(seen[ident].since if len(candidates) == 1 else seen[ident].idle_since, wait.since)
        return line and Spot(line, describe_stack(stack) + stack_of(links[: own + 1]), since)


def is_back_on_the_loop(stack: list[Line]) -> bool:
    files = (code.co_filename for code, _, _ in stack if not code.co_filename.startswith(STANDARD_LIBRARY))
    return next(files, "").endswith(_BACK_ON_THE_LOOP)


def _thread_among(values: list[Any]) -> int | None:
    """An older anyio has its worker in a variable, and asgiref an executor with one thread."""
    for value in (each for each in values if type(each).__name__.endswith(("Thread", "Executor"))):
        names = class_names(value)
        if "anyio.WorkerThread" in names:
            return int(value._ident)
        if "asgiref.CurrentThreadExecutor" in names:
            return int(value._work_thread._ident)
        if "concurrent.ThreadPoolExecutor" in names and value._max_workers == 1 and value._threads:
            return int(next(iter(value._threads))._ident)
    return None


def _executor_futures(values: list[Any]) -> Iterator[Any]:
    """asyncio ties a future to an executor's by a callback, whose closure holds that one."""
    for callback in filter(None, map(executor_callback, values)):
        held = gc.get_referents(*callback.__closure__ or ())
        yield from (each for each in held if type(each).__module__ == "concurrent.futures._base")


def codes_among(values: list[Any]) -> Iterator[CodeType]:
    for value in values:
        if type(value) is partial:
            yield from codes_among([value.func, *value.args, *value.keywords.values()])
        elif type(value) is MethodType:
            yield from codes_among([value.__func__])
        elif type(value) is FunctionType:
            yield value.__code__


def job_function(stack: list[CodeType]) -> CodeType | None:
    """The outermost function of the app's in a pool's thread."""
    is_pool = False
    for code in reversed(stack):
        if is_own(code.co_filename):
            return code if is_pool else None
        is_pool = is_pool or code.co_filename.endswith(_POOLS)
    return None

"""Follows a request into the thread that runs its job."""

import weakref
from itertools import chain, islice
from types import CodeType
from typing import Any

from looptop_agent.chance import uniform
from looptop_agent.loops.tasks import Tasks
from looptop_agent.probes.routes.spent import UNKNOWN, Part
from looptop_agent.probes.routes.time.leaves import Leaves, Wait
from looptop_agent.probes.routes.time.levels import has_own, joined, of_thread
from looptop_agent.probes.stacks import read_stack, running_code
from looptop_agent.probes.threads import app_threads, thread_cpu_s
from looptop_agent.probes.waits.in_threads import Job, is_back_on_the_loop, job_function
from looptop_agent.request import Request

_MAX_CANDIDATES = 48  # threads whose stacks are read in one look
_MAX_TASKS_SEARCHED = 1000
_MAX_THREADS = 512
_CALLED_BACK = ("main_wrap", "_call_func")  # asgiref's and anyio's tasks for a thread's call into the loop


class Threads:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._jobs: weakref.WeakValueDictionary[int, Wait] = weakref.WeakValueDictionary()  # by the thread's ident
        self._functions: dict[int, CodeType | None] = {}  # the jobs of the other threads, at one look
        self._read_at, self._read_all = 0.0, True
        self._cpu_s: dict[int, tuple[int, float | None]] = {}  # by ident: its native id, and its last reading

    def look(self, wait: Wait, request: Request, leaves: Leaves) -> tuple[Part, float]:
        """Gives the part, and the CPU time that the thread has used since the last look at it."""
        job = wait.job
        if job is None:
            return wait.part, 0
        if job.is_queued():
            return wait.part._replace(on="thread pool", category="lock"), 0
        ident = job.thread or self._find_thread(wait, job, leaves.at)
        stack = read_stack(ident) if ident else []
        if ident and self._jobs.get(ident) is wait and not job.may_be(job_function([line[0] for line in stack])):
            del self._jobs[ident]  # the job has ended, or the thread was another request's after all
            ident, job.thread, stack = None, None, []
        if stack and is_back_on_the_loop(stack):
            return self._look_on_the_loop(wait, request, leaves)
        levels = of_thread(stack)
        # With no line of the app's, only the frames inside the pool's own tell anything.
        inner = levels if has_own(levels) else levels[:-4]
        part = Part("thread", stack=tuple(each.frame for each in joined(inner, wait.levels)))
        return part, self._used_ms(ident) if ident else 0

    def _find_thread(self, wait: Wait, job: Job, at: float) -> int | None:
        """A pool does not tell. So it is one that runs the function, and that no other request is known to await.

        Of several, each look takes one at random. That keeps the route's shares right, if not each request's.
        """
        if at != self._read_at:
            free = [each.ident for each in app_threads() if not self._is_taken(each.ident)]
            first = int(uniform() * len(free))
            some = (free[first:] + free[:first])[:_MAX_CANDIDATES]
            self._functions = dict(zip(some, map(job_function, running_code(some)), strict=True))
            self._read_at, self._read_all = at, len(some) == len(free)
        candidates = [ident for ident, function in self._functions.items() if job.may_be(function)]
        if len(candidates) == 1 and self._read_all:
            job.thread, self._jobs[candidates[0]] = candidates[0], wait
            del self._functions[candidates[0]]
        return candidates[int(uniform() * len(candidates))] if candidates else None

    def _is_taken(self, ident: int) -> bool:
        return (wait := self._jobs.get(ident)) is not None and wait.goes_on(self._tasks)

    def _look_on_the_loop(self, wait: Wait, request: Request, leaves: Leaves) -> tuple[Part, float]:
        """The thread waits for a task that only its context ties to the request."""
        for reference in islice(chain.from_iterable(self._tasks.pending()), _MAX_TASKS_SEARCHED):
            task = reference()
            if task is not None and self._is_called_back(task, request) and all(task is not t for t in leaves.visited):
                for leaf in leaves.under(task, wait.levels, room=1):
                    return self.look(leaf.wait, request, leaves) if leaf.wait else (leaf.part, 0)
        return UNKNOWN, 0

    def _is_called_back(self, task: Any, request: Request) -> bool:
        code = getattr(self._tasks.coroutine(task), "cr_code", None)
        return code is not None and code.co_name in _CALLED_BACK and self._tasks.request(task) is request

    def _used_ms(self, ident: int) -> float:
        if ident not in self._cpu_s:
            if len(self._cpu_s) >= _MAX_THREADS:
                self._cpu_s.clear()
            self._cpu_s[ident] = next((each.native_id for each in app_threads() if each.ident == ident), 0), None
        native_id, before_s = self._cpu_s.pop(ident)
        if not native_id or (cpu_s := thread_cpu_s(native_id)) is None:  # another thread may have taken over its ident
            return 0
        self._cpu_s[ident] = native_id, cpu_s
        return 0 if before_s is None else (cpu_s - before_s) * 1000

"""Follows a request into the thread that runs its job."""

import weakref
from itertools import chain, islice
from typing import Any

from looptop_agent.loops.tasks import Tasks
from looptop_agent.probes.routes.spent import UNKNOWN, Part
from looptop_agent.probes.routes.time.leaves import Leaves, Wait
from looptop_agent.probes.routes.time.levels import has_own, joined, of_thread
from looptop_agent.probes.stacks import Line, innermost_lines, read_stack
from looptop_agent.probes.threads import app_threads, thread_cpu_s
from looptop_agent.probes.waits.in_threads import Job, is_back_on_the_loop
from looptop_agent.request import Request

_MAX_CANDIDATES = 16  # whose stacks are read to find one job
_MAX_TASKS_SEARCHED = 1000
_MAX_THREADS = 512
_CALLED_BACK = ("main_wrap", "_call_func")  # asgiref's and anyio's tasks for a thread's call into the loop


class Threads:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._jobs: weakref.WeakValueDictionary[int, Wait] = weakref.WeakValueDictionary()  # by the thread's ident
        self._cpu_s: dict[int, tuple[int, float | None]] = {}  # by ident: its native id, and its last reading

    def look(self, wait: Wait, request: Request, leaves: Leaves) -> tuple[Part, float]:
        """Gives the part, and the CPU time that the thread has used since the last look at it."""
        job = wait.job
        if job is None:
            return wait.part, 0
        if job.is_queued():
            return wait.part._replace(on="thread pool", category="lock"), 0
        job.thread = job.thread or self._find_thread(wait, job)
        stack = read_stack(job.thread) if job.thread else []
        if stack and is_back_on_the_loop(stack):
            return self._look_on_the_loop(wait, request, leaves)
        levels = of_thread(stack)
        # With no line of the app's, only the frames inside the pool's own tell anything.
        inner = levels if has_own(levels) else levels[:-4]
        part = Part("thread", stack=tuple(each.frame for each in joined(inner, wait.levels)))
        return part, self._used_ms(job.thread) if job.thread else 0

    def _find_thread(self, wait: Wait, job: Job) -> int | None:
        """A pool does not tell. So it takes a thread that runs the function, and that no other request still awaits."""
        busy = (ident for ident, line in innermost_lines().items() if not _is_idle(line) and not self._is_taken(ident))
        for ident in islice(busy, _MAX_CANDIDATES):
            if job.may_run_in(read_stack(ident)):
                self._jobs[ident] = wait
                return ident
        return None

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


def _is_idle(innermost: Line) -> bool:
    return innermost[0].co_name in ("_worker", "_work")

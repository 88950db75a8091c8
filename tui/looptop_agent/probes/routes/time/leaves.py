"""What a request waits for: down from its own task, through the tasks that it awaits, to those that await no other.

Work that the request began and does not await is never reached. What is kept between looks keeps nothing alive.
"""

import weakref
from collections.abc import Iterator
from itertools import islice
from types import CodeType
from typing import Any, NamedTuple

from looptop_agent.chance import uniform
from looptop_agent.loops.tasks import TaskRef, Tasks
from looptop_agent.paths import is_own
from looptop_agent.probes.routes.spent import DELAYED, Part, Spent
from looptop_agent.probes.routes.time.levels import Level, has_own, joined, of_chain
from looptop_agent.probes.stacks import describe_line
from looptop_agent.probes.waits.chain import Link, innermost_own, objects_in, variables
from looptop_agent.probes.waits.in_threads import Job, codes_among
from looptop_agent.probes.waits.kinds import DISCONNECT, kind_of
from looptop_agent.probes.waits.wait import chain_of

_MAX_CHILDREN = 64  # that are remembered of one wait
_MAX_LEAVES = 12  # of more, a random few stand for all
_MAX_DEPTH = 8
_MAX_WAITS = 128
_WRITES = frozenset(("write", "writelines", "send_all"))  # a function that writes to a socket and reads has a reply
_PASS_TO_THREADS = ("run_in_threadpool", "run_sync", "to_thread_run_sync")


class Wait:
    """One task's present wait."""

    def __init__(self, tasks: Tasks, task: Any, waiter: Any, above: list[Level], at: float) -> None:
        links = chain_of(tasks, task)
        own = innermost_own(links)
        self.task, self.waiter, self.since = weakref.ref(task), weakref.ref(waiter), at
        self.kind = kind = kind_of(links, own, waiter)[0]
        levels = of_chain(links, waiter)
        self.job = Job(links, own, waiter) if kind.in_thread else None
        if not has_own(levels) and (code := _function_for_thread(links)):
            levels.append(Level(describe_line(code, None, []), is_own=True))
        self.levels = joined(levels, above)
        is_reply = kind.on == "socket" and own >= 0 and not _WRITES.isdisjoint(links[own][0].co_names)
        self.part = Part(
            "await", "reply" if is_reply else kind.on, kind.category, tuple(each.frame for each in self.levels)
        )
        self.children = _children(tasks, task, waiter, links, kind is DISCONNECT or kind.on_tasks)

    def goes_on(self, tasks: Tasks) -> bool:
        task, waiter = self.task(), self.waiter()
        return task is not None and waiter is not None and tasks.waiter(task) is waiter and not tasks.is_over(waiter)


class Leaf(NamedTuple):
    part: Part
    share: float  # of the request's time. Waits that overlap share it equally.
    task: TaskRef
    wait: Wait | None  # None if the task is ready to run


class Leaves:
    """One reading of one request."""

    def __init__(self, tasks: Tasks, spent: Spent, at: float, was_held: bool = False) -> None:
        """After the loop was held, a wait that is over is given too, since it lasted for part of that time."""
        self._was_held = was_held
        self.visited: list[Any] = []  # the tasks
        self.is_whole = True
        self._tasks, self._waits, self.at = tasks, spent.waits, at
        if len(self._waits) > _MAX_WAITS:
            self._waits.clear()

    def under(self, task: Any, above: list[Level], room: int = _MAX_LEAVES, depth: int = 0) -> list[Leaf]:
        tasks, reference = self._tasks, weakref.ref(task)
        self.visited.append(task)
        if (waiter := tasks.waiter(task)) is None or (tasks.is_over(waiter) and not self._was_held):
            return [Leaf(DELAYED, 1, reference, None)]
        wait = self._waits.get(reference)
        if wait is None or wait.waiter() is not waiter:
            wait = self._waits[reference] = Wait(tasks, task, waiter, above, self.at)
        elif wait.children and not any(self._pending(wait)):  # it may have more by now
            wait.children = Wait(tasks, task, waiter, above, self.at).children
        children = list(self._pending(wait)) if depth < _MAX_DEPTH else []
        if len(children) > room:
            self.is_whole, first = False, int(uniform() * len(children))
            children = (children * 2)[first : first + room]
        branches = (self.under(each, wait.levels, room // len(children), depth + 1) for each in children)
        if found := list(filter(None, branches)):
            return [leaf._replace(share=leaf.share / len(found)) for branch in found for leaf in branch]
        if wait.kind is DISCONNECT:  # the request does not wait for its client to leave
            return []
        return [Leaf(wait.part, 1, reference, wait)]

    def _pending(self, wait: Wait) -> Iterator[Any]:
        children = (reference() for reference in wait.children)
        return (each for each in children if each is not None and self._tasks.is_pending(each))


def _children(tasks: Tasks, task: Any, waiter: Any, links: list[Link], on_tasks: bool) -> list[TaskRef]:
    """The tasks that it awaits. The innermost frames that hold any have the ones that count."""
    found = [each for each in tasks.awaited_tasks([waiter]) if each is not task]
    searched = links[innermost_own(links) + 1 :] if on_tasks and not found else []
    # What lies inside a wait for the client to leave is part of that wait.
    end = next((at for at, (code, _) in enumerate(searched) if code.co_name.endswith("listen_for_disconnect")), None)
    for link in reversed(searched[:end]):
        if found := [each for each in tasks.awaited_tasks(objects_in([link])) if each is not task]:
            break
    return list(map(weakref.ref, islice(found, _MAX_CHILDREN)))


def _function_for_thread(links: list[Link]) -> CodeType | None:
    """A `def` handler is in no frame until a thread runs it."""
    for code, owner in reversed(links):
        passed = codes_among(variables(owner)) if code.co_name in _PASS_TO_THREADS else ()
        if own := [each for each in passed if is_own(each.co_filename)]:
            return own[0]
    return None

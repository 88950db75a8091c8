"""Tasks that ended with an exception which nobody has read, and which nothing is going to read.

asyncio logs such an exception only when the task is freed, so one that the app keeps is never heard of.
"""

import gc
import sys
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from itertools import chain, islice
from types import GeneratorType
from typing import Any, NamedTuple

from looptop_agent.app_errors import tolerating
from looptop_agent.loops.tasks import TaskRef, Tasks
from looptop_agent.paths import is_own
from looptop_agent.probes.stacks import Frame, Line, describe_stack, task_name
from looptop_agent.probes.waits.chain import attributes, class_names, innermost_own, variables
from looptop_agent.probes.waits.register import Register
from looptop_agent.probes.waits.wait import Wait, chain_of
from looptop_agent.request import current
from looptop_agent.transport.protocol import MAX_TEXT, Message

_MAX_NEW = 200  # that one census takes up
_MAX_DEAD = 5000
_MAX_GROUPS = _MAX_ROUTES = 16
_MAX_FRAMES = 2000
_KNOWN_A_STEP = 32
# A function that uses one of these names may come back for the results of tasks that have ended.
_COLLECTING = frozenset(("gather", "as_completed", "create_task", "ensure_future"))
_CONTAINERS = (list, set, tuple, dict)
_ITERATORS = (*map(type, map(iter, ([], (), set(), {}, {}.values(), {}.items()))), enumerate, zip)


class _Cause(NamedTuple):
    on: str
    line: object
    stack: list[Frame]
    task: str
    route: str | None


class _Death:
    def __init__(self, since: float) -> None:
        self.since = since
        self.collector: Wait | None = None  # the wait of a task that will read its error
        self.misses = 0  # censuses in a row that found no such task
        self.cause: _Cause | None = None  # set once it is certain that none will

    def is_doubtful(self, at: float) -> bool:
        """Whether to search for a task that will read the error.

        A task that has only just died is left until the next census, since most errors are read within a moment.
        """
        return self.cause is None and self.since < at and (self.collector is None or self.collector.seen < at)


class DeadTasks:
    """The dead tasks of one loop, from one census to the next."""

    def __init__(self) -> None:
        self._deaths: dict[TaskRef, _Death] = {}

    def take(self, register: Register, ended: list[TaskRef], at: float) -> Generator[None, None, list[Message]]:
        """`ended` has tasks that may have died since the last census."""
        tasks, deaths = register.tasks, self._deaths
        for index, reference in enumerate(list(deaths)):
            if not _is_unread(tasks, reference):
                del deaths[reference]
            if not index % _KNOWN_A_STEP:
                yield
        room = min(_MAX_NEW, _MAX_DEAD - len(deaths))
        for index, reference in enumerate(ended):
            if room > 0 and _is_unread(tasks, reference) and reference not in deaths:
                deaths[reference], room = _Death(at), room - 1
            if not index % _KNOWN_A_STEP:
                yield
        if doubtful := {each: death for each, death in deaths.items() if death.is_doubtful(at)}:
            yield from self._settle(register, doubtful)
        return self._describe(at)

    def _settle(self, register: Register, doubtful: dict[TaskRef, _Death]) -> Iterator[None]:
        """Looks for a waiting task that will read each one's error.

        A death is certain only once two censuses have found none, since a task that is ready to run is not searched.
        """
        unclaimed = {id(reference()): death for reference, death in doubtful.items()}
        for shard in filter(None, register.shards):
            for wait in shard.values():
                if unclaimed and wait.collects is not False:
                    with tolerating:  # it has ended
                        for key in _claimed(register.tasks, wait, unclaimed):
                            claimed = unclaimed.pop(key)
                            claimed.collector, claimed.misses = wait, 0
                    yield
            yield
        for reference, death in doubtful.items():
            death.misses += id(reference()) in unclaimed
            if death.misses > 1:
                with tolerating:  # it has been freed
                    death.cause = _find_cause(register.tasks, reference())
                yield

    def _describe(self, at: float) -> list[Message]:
        groups: dict[object, tuple[_Cause, float, Counter[str | None]]] = {}
        for death in self._deaths.values():  # oldest first
            if cause := death.cause:
                key = cause.on, cause.line
                (groups.get(key) or groups.setdefault(key, (cause, death.since, Counter())))[2][cause.route] += 1
        return [
            {"kind": "dead", "on": cause.on, "count": routes.total(), "longest": round(at - since, 2)}
            | {"stack": cause.stack, "task": cause.task}
            | {"routes": [each for each in routes.most_common(_MAX_ROUTES) if each[0]]}
            for cause, since, routes in islice(groups.values(), _MAX_GROUPS)
        ]


def _is_unread(tasks: Tasks, reference: TaskRef) -> bool:
    return (task := reference()) is not None and tasks.unread_error(task) is not None


def _claimed(tasks: Tasks, wait: Wait, ids: Collection[int]) -> set[int]:
    """Those of the `ids` that a waiting task awaits together with others, or has yet to reach in a `for` loop."""
    links = chain_of(tasks, wait.task())
    if wait.collects is None:
        own = links[: innermost_own(links) + 1]
        wait.collects = wait.place.kind.on_tasks or any(not _COLLECTING.isdisjoint(code.co_names) for code, _ in own)
    if not wait.collects:
        return set()
    found: list[Collection[Any]] = [*tasks.gathered(waiter := wait())]
    for code, owner in links:
        in_wait = code.co_name == "_wait" and code.co_filename.endswith("/asyncio/tasks.py")
        for value in variables(owner):
            kind = type(value)
            if kind in _CONTAINERS:
                # A task that awaits one member of a container is taken to await the others next.
                found += (each for each in _futures_in(value) if in_wait or id(waiter) in map(id, each))
            elif kind in _ITERATORS:
                found += _iterated(value)
            elif kind.__name__ == "_AsCompletedIterator" or (
                kind is GeneratorType and value.__name__ == "as_completed"
            ):
                held = variables(value) if kind is GeneratorType else attributes(value)
                found += (each._queue for each in held if "asyncio.Queue" in class_names(each))
            elif value is not waiter:
                found += tasks.gathered(value)
    members = chain.from_iterable({id(each): each for each in found}.values())
    return set(filter(ids.__contains__, map(id, members)))


def _futures_in(container: Any) -> list[Collection[Any]]:
    """Returns the container, or a dictionary's keys or values, if it holds futures.

    Only the first member is checked, since the container may be huge.
    """
    views = (container.keys(), container.values()) if type(container) is dict else (container,)
    return [view for view in views if "_asyncio.Future" in class_names(next(iter(view), None))]


def _iterated(iterator: Any) -> list[Collection[Any]]:
    found: list[Collection[Any]] = []
    for source in gc.get_referents(iterator):
        if type(iterator) is zip and type(source) is tuple:  # of its iterators
            found += (each for inner in source if type(inner) in _ITERATORS for each in _iterated(inner))
        elif type(source) in _ITERATORS:
            found += _iterated(source)
        elif type(source) in _CONTAINERS:
            found += _futures_in(source)
    return found


def _find_cause(tasks: Tasks, task: Any) -> _Cause:
    error = tasks.unread_error(task)
    stack = _raised_at(error)
    while sys.version_info >= (3, 11) and type(error) is ExceptionGroup:  # noqa: F821
        error = error.exceptions[0]  # that of the task which failed first, in a group
        stack = _raised_at(error) + stack
    lines = [(code.co_filename, line) for code, line, _ in stack]
    line = next((each for each in lines if is_own(each[0])), tuple(lines[:1]))
    context = tasks.context(task)
    request = None if context is None else context.get(current)
    route = None
    if request is not None and not request.is_connection:
        # A request whose client has left never records its end, and so has no name to read afterwards.
        route = request.name() if request.ended else request.route()
    return _Cause(type(error).__name__[:MAX_TEXT], line, describe_stack(stack), task_name(task), route)


def _raised_at(error: Any) -> list[Line]:
    """Innermost first."""
    stack: list[Line] = []
    traceback = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    while traceback is not None and len(stack) < _MAX_FRAMES:
        stack.append((traceback.tb_frame.f_code, traceback.tb_lineno, traceback.tb_lasti))
        traceback = traceback.tb_next
    return stack[::-1]

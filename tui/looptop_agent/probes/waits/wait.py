"""What is remembered of one task's wait from one census to the next. It keeps nothing of the app's alive."""

import weakref
from typing import Any, NamedTuple

from looptop_agent import frameworks
from looptop_agent.loops.tasks import Tasks
from looptop_agent.probes.stacks import Frame
from looptop_agent.probes.waits.chain import Link, await_chain, class_names, innermost_own, objects_in
from looptop_agent.probes.waits.holding import Holding
from looptop_agent.probes.waits.kinds import Kind, kind_of
from looptop_agent.request import Request
from looptop_agent.transport.protocol import monotonic

_MAX_ANCESTORS = 4
_NEVER_S = 1e9
_TIMERS = frozenset(("asyncio.TimerHandle", "uvloop.TimerHandle"))


class Place:
    """A line and what is awaited there. The tasks of one place are one group."""

    count: int = 0  # at the last census
    hurried_until = float("-inf")  # censuses come sooner while it grows, until then
    unconnected: int = 0  # how many consecutive tasks had no connection, or the same one as the task before
    last_connection: int = 0  # its id
    passed_at: float | None = None  # when a request that was seen here last ended ok

    def __init__(self, kind: Kind, line: object, stack: list[Frame]) -> None:
        self.kind, self.line = kind, line
        self.stack = stack  # of the first task that was seen there


class Adopted(NamedTuple):
    """What a task's variables showed of a request that was not followed, such as one from before an attach."""

    route: str | None
    answer_begun: bool
    has_parent: bool


class Wait(weakref.ref):  # type: ignore[type-arg]
    """One task's wait. It is also a weak reference to the task's waiter.

    That saves a second object for each task, and each new object brings the next garbage collection nearer.
    """

    __slots__ = (
        "adopted",
        "came",
        "collects",
        "connection",
        "holds",
        "is_handler",
        "lock",
        "place",
        "request",
        "seen",
        "since",
        "task",
    )

    task: "weakref.ref[Any]"
    place: Place
    since: float  # the census that first saw this wait
    came: float  # the same as `since`, or earlier if the task sleeps at this line again and again
    seen: float  # the last census that saw it
    lock: int | None
    request: "weakref.ref[Request] | None"
    is_handler: bool  # its task is the one in which the request began
    # These are found only when they are needed. None: not looked for yet.
    adopted: Adopted | tuple[()] | None
    connection: "weakref.ref[Any] | tuple[()] | None"
    holds: Holding | None
    collects: bool | None  # it may yet read the results of tasks that have ended


def chain_of(tasks: Tasks, task: Any) -> list[Link]:
    return await_chain(tasks.coroutine(task))


def ancestors(tasks: Tasks, task: Any) -> list[Any]:
    """Returns the task that awaits this one, the task that awaits that, and so on."""
    found: list[Any] = []
    while len(found) < _MAX_ANCESTORS and (task := tasks.parent(task)) is not None:
        found.append(task)
    return found


def adopt_request(tasks: Tasks, task: Any) -> Request | None:
    """Recognises a request that was not followed, from the variables of its task and of the tasks that await that."""
    lineage = (*reversed(ancestors(tasks, task)), task)
    return frameworks.adopt([*objects_in([link for each in lineage for link in chain_of(tasks, each)]), *lineage])


def full_chain(tasks: Tasks, task: Any) -> tuple[list[Link], int]:
    """Returns the task's await chain, and the index of its innermost link of the app's, or -1.

    A task with no such link goes on in the task that awaits it. Before Python 3.12, each `wait_for` makes one.
    """
    alone = links = chain_of(tasks, task)
    if (own := innermost_own(links)) < 0:
        for parent in ancestors(tasks, task):
            above = chain_of(tasks, parent)
            own = innermost_own(above)
            if not kind_of(above, own, tasks.waiter(parent))[0].on_tasks:
                break
            links = above + links
            if own >= 0:
                return links, own
        return alone, -1
    return links, own


def ends_in_s(tasks: Tasks, task: Any, links: list[Link]) -> float | None:
    """Returns the time until a sleep or a timeout ends the wait, or None.

    asyncio and uvloop both time by `monotonic`.
    """
    times = [tasks.cancelled_in_s(task)]
    for each in objects_in(links):
        names = class_names(each)
        if "asyncio.Timeout" in names or "anyio.CancelScope" in names:
            each = getattr(each, "_timeout_handler" if "asyncio.Timeout" in names else "_timeout_handle", None)
            names = class_names(each)
        if not names.isdisjoint(_TIMERS) and not each.cancelled():
            times.append(each.when() - monotonic())
    soonest = min((time for time in times if time > -1), default=0)  # a variable may still have a timer that has fired
    return max(soonest, 0) if soonest < _NEVER_S else None

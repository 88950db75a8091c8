"""What is remembered of one task's wait from one census to the next. It keeps nothing of the app's alive."""

import weakref
from dataclasses import dataclass
from typing import Any

from looptop_agent.frameworks.request import Request
from looptop_agent.probes.stacks import Frame
from looptop_agent.probes.tasks import Tasks
from looptop_agent.probes.waits.chain import Link, await_chain, innermost_own
from looptop_agent.probes.waits.holding import Holding
from looptop_agent.probes.waits.kinds import Kind, kind_of

_MAX_ANCESTORS = 4


@dataclass(eq=False)
class Place:
    """A line and what is awaited there. The tasks of one place are one group."""

    kind: Kind
    stack: list[Frame]  # of the first task that was seen there
    count: int = 0  # at the last census
    unconnected: int = 0  # how many tasks running had no connection, or the same one as the task before
    last_connection: int = 0  # its id


class Wait(weakref.ref):  # type: ignore[type-arg]
    """A reference to the task's waiter. It is one object, since each new one brings a garbage collection nearer."""

    __slots__ = ("adopted", "came", "connection", "holds", "lock", "place", "request", "seen", "since", "task")

    task: "weakref.ref[Any]"
    place: Place
    since: float  # the census that first saw this wait
    came: float  # the same, or earlier for a task that sleeps at this line again and again
    seen: float  # the last census that saw it
    lock: int | None
    request: "weakref.ref[Request] | None"
    # These are found only when they are needed. None: not looked for yet.
    adopted: tuple[str | None, bool] | tuple[()] | None  # of a request that nobody followed: route, and answer begun
    connection: "weakref.ref[Any] | tuple[()] | None"
    holds: Holding | None


def chain_of(tasks: Tasks, task: Any) -> list[Link]:
    return await_chain(tasks.coroutine(task))


def ancestors(tasks: Tasks, task: Any) -> list[Any]:
    """Nearest first."""
    found: list[Any] = []
    while len(found) < _MAX_ANCESTORS and (task := tasks.parent(task)) is not None:
        found.append(task)
    return found


def full_chain(tasks: Tasks, task: Any) -> tuple[list[Link], int]:
    """With the index of its last link of the app's, or -1.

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

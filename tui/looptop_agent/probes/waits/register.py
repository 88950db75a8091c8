"""One loop's waits, as the last census left them."""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from looptop_agent.loops.tasks import Tasks
from looptop_agent.probes.waits.chain import Link, frame_of, stack_of
from looptop_agent.probes.waits.kinds import OPEN_RPC, kind_of
from looptop_agent.probes.waits.locks import Lock
from looptop_agent.probes.waits.wait import Place, Wait, chain_of, full_chain
from looptop_agent.request import Request

_FOLLOW = Request.follow.__code__
_SHARDS = 251  # one dictionary of 100,000 would hold the GIL for milliseconds as it grows


class ThreadSighting(NamedTuple):
    line: tuple[str, int | None] | None  # the innermost of the app's own
    since: float  # the census that first saw it there
    cpu_s: float | None
    idle_since: float  # the same as `since`, or the last census in which it had used CPU


class Register:
    def __init__(self, tasks: Tasks, first_at: float) -> None:
        self.tasks = tasks
        self.first_at = first_at
        self.locks: dict[int, Lock] = {}
        self.threads: dict[int, ThreadSighting] = {}  # by ident, while requests await any
        self.shards: list[dict[weakref.ref[Any], Wait]] = [{} for _ in range(_SHARDS)]
        self._places: weakref.WeakValueDictionary[object, Place] = weakref.WeakValueDictionary()

    def get(self, task: "weakref.ref[Any]") -> Wait | None:
        return self.shards[hash(task) % _SHARDS].get(task)

    def add(self, reference: "weakref.ref[Any]", task: Any, waiter: Any, at: float) -> Wait:
        links, own = full_chain(self.tasks, task)
        wait = Wait(waiter)
        kind, wait.lock = kind_of(links, own, waiter)
        if kind.on_tasks and len(alone := chain_of(self.tasks, task)) < len(links):
            kind, wait.lock = kind_of(alone, -1, waiter)  # the kind was its parent's, which only awaits this task
        elif not links and getattr(self.tasks.coroutine(task), "__name__", None) == "_schedule_rpc_coro":
            kind = OPEN_RPC
        key = kind, (line := line_key(links, own))
        wait.place = self._places.get(key) or self._places.setdefault(key, Place(kind, line, stack_of(links)))
        wait.task, wait.request = reference, self.request_of(task)
        wait.is_handler = bool(wait.request) and any(code is _FOLLOW for code, _ in chain_of(self.tasks, task))
        wait.since = wait.came = at
        wait.adopted = wait.connection = wait.holds = wait.collects = None
        before = self.get(reference)
        if before is not None and before.place is wait.place and kind.category == "sleep":
            wait.came, wait.connection = before.came, before.connection
            if before.adopted == ():  # a request is looked for afresh, since the task may serve another by now
                wait.adopted = ()
        self.shards[hash(reference) % _SHARDS][reference] = wait
        return wait

    def request_of(self, task: Any) -> "weakref.ref[Request] | None":
        request = self.tasks.request(task)
        return None if request is None else weakref.ref(request)

    def forget_ended(self, at: float, seen: int, gone: "list[weakref.ref[Any]]") -> Iterator[None]:
        """Where the loop does not list the tasks that have ended, adds those that no longer wait to `gone`."""
        if sum(map(len, self.shards)) > seen:
            for shard in filter(None, self.shards):
                for task in (ended := [task for task, wait in shard.items() if wait.seen != at]):
                    del shard[task]
                if not self.tasks.lists_ended():
                    gone += ended
                yield


def line_key(links: list[Link], own: int) -> object:
    """Returns the key by which waits are grouped: the line of the link at `own`, or all lines if none is the app's."""
    return tuple(map(_line, links[own : own + 1] if own >= 0 else links))


def _line(link: Link) -> tuple[str, int | None]:
    frame = frame_of(link[1])
    return link[0].co_filename, frame.f_lineno if frame else None

"""The tasks that one census found at one place, and their part of the message."""

from collections import Counter

from looptop_agent.app_errors import tolerating
from looptop_agent.loops.tasks import Tasks
from looptop_agent.probes.stacks import Frame, task_name
from looptop_agent.probes.waits.chain import stack_of
from looptop_agent.probes.waits.locks import Lock
from looptop_agent.probes.waits.wait import Wait, chain_of, ends_in_s, full_chain
from looptop_agent.transport.protocol import MAX_TEXT, Message

_MAX_ROUTES = 32
_MAX_HOLDERS = 16


class Group:
    def __init__(self, first: Wait) -> None:
        self.oldest = first
        self.count = self.connected = self.adoptions = 0
        self.searched = False  # for a connection
        self.connections: set[int] = set()
        self.routes: Counter[str] = Counter()
        self.unanswered_since: float | None = None
        self.unanswered_route: str | None = None
        self.locks: set[int] = set()
        self.made: list[Frame] = []

    def note_unanswered(self, wait: Wait, route: str | None) -> None:
        if self.unanswered_since is None or wait.since < self.unanswered_since:
            self.unanswered_since, self.unanswered_route = wait.since, route

    def describe(self, tasks: Tasks, lock: Lock | None, at: float, first_at: float) -> Message:
        """`lock` is the one among its locks that has been unchanged for longest."""
        oldest, kind = self.oldest, self.oldest.place.kind
        routes = sorted(self.routes.items(), key=lambda each: (each[0] != self.unanswered_route, -each[1]))
        facts: Message = {
            "kind": "task",
            "on": kind.on[:MAX_TEXT],
            "count": self.count,
            "longest": round(at - oldest.came, 2),
            "category": kind.category,
            "at_least": oldest.came == first_at,
            "stack": oldest.place.stack,
            "made": self.made,
            "routes": routes[:_MAX_ROUTES],
            "connected": self.connected + len(self.connections),
        }
        with tolerating:  # it has ended
            facts |= _describe_task(tasks, oldest)
        if self.unanswered_since is not None:
            facts["unanswered"] = round(at - self.unanswered_since, 2)
        if lock:
            facts |= {
                "unchanged": round(at - lock.unchanged_since, 2),
                "cycle": lock.cycle if oldest.place in lock.cycle_places else None,
            }
            if lock.holders is not None:
                facts["holders"] = _describe_holders(tasks, lock)
        return facts


def _describe_task(tasks: Tasks, wait: Wait) -> Message:
    task = wait.task()
    facts: Message = {"task": task_name(task)}
    if (waiter := wait()) is not None and waiter is tasks.waiter(task):  # otherwise it has moved on
        links, parent = full_chain(tasks, task)[0], tasks.parent(task)
        facts["stack"] = stack_of(links)
        facts["awaited_by"] = [] if parent is None else stack_of(chain_of(tasks, parent))
        if wait.came == wait.since and (due_s := ends_in_s(tasks, task, links)) is not None:
            facts["due"] = round(due_s * 1000, 2)
    return facts


def _describe_holders(tasks: Tasks, lock: Lock) -> list[Message] | None:
    found: Counter[tuple[tuple[Frame, ...], str | None]] = Counter()
    for reference in (lock.holders or [])[:_MAX_HOLDERS]:
        with tolerating:  # it has ended
            task = reference()
            request = tasks.request(task)
            found[tuple(stack_of(full_chain(tasks, task)[0])), request.route() if request else None] += 1
    holders = [{"stack": stack, "route": route, "count": count} for (stack, route), count in found.most_common()]
    return None if lock.holders and not holders else holders

"""What queues and write buffers have in common: each has a size, and lines that feed it."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from looptop_agent.loops.tasks import TaskRef, Tasks
from looptop_agent.probes.stacks import Frame, describe_stack
from looptop_agent.probes.waits.caller import Caller, LineKey
from looptop_agent.probes.waits.wait import adopt_request
from looptop_agent.transport.protocol import Message

_MAX_LINES = _MAX_ROUTES = 8
_MAX_GROUPS = 16
# Another line replaces a pile's line only if it feeds the pile this many times as often. Readers track growth by line,
# so the line must not keep changing.
_MARGIN = 2


class Pile:
    def __init__(self, subject: object, on: str, measure: Callable[[Any], int], at: float) -> None:
        self.subject, self.on, self.since = weakref.ref(subject), on, at
        self.size = 0  # as last measured
        self.line: LineKey | None = None
        self.stack: list[Frame] = []
        self.routes: Counter[str] = Counter()
        self.port: int | None = None
        self.feeder: TaskRef | None = None  # the last task that fed it at `line`
        self._measure = measure
        self._samples: Counter[LineKey | None] = Counter()

    def measure(self) -> int:
        self.size = 0 if (subject := self.subject()) is None else self._measure(subject)
        return self.size

    def add_sample(self, caller: Caller) -> None:
        samples = self._samples
        if caller.line in samples or len(samples) < _MAX_LINES:
            samples[caller.line] += 1
        if not self.stack or samples[caller.line] > samples[self.line] * _MARGIN:
            self.line, self.stack = caller.line, describe_stack(caller.stack)
        if caller.line == self.line:
            self.feeder = caller.task
        if caller.route and (caller.route in self.routes or len(self.routes) < _MAX_ROUTES):
            self.routes[caller.route] += 1


def describe_piles(kind: str, piles: Iterable[Pile], tasks: Tasks, at: float) -> list[Message]:
    """Returns a group for each line that feeds any. It has the size and the stack of the fullest."""
    groups: dict[object, Message] = {}
    for pile in sorted(piles, key=lambda pile: -pile.size):
        age = round(max(at - pile.since, 0), 2)
        if group := groups.get((pile.on, pile.line)):
            group["count"] += 1
            group["longest"] = max(group["longest"], age)
        elif len(groups) < _MAX_GROUPS:
            routes = pile.routes.most_common() or _adopted_routes(tasks, pile.feeder)
            facts = {"size": pile.size, "stack": pile.stack, "routes": routes, "port": pile.port}
            groups[pile.on, pile.line] = {"kind": kind, "on": pile.on, "count": 1, "longest": age} | facts
    return list(groups.values())


def _adopted_routes(tasks: Tasks, feeder: TaskRef | None) -> list[tuple[str, int]]:
    """For a request that is not followed, such as a stream from before an attach."""
    task = feeder and feeder()
    request = adopt_request(tasks, task) if task is not None and tasks.is_pending(task) else None
    route = request.route() if request and not request.opens_connection() else None
    return [(route, 1)] if route else []

import re
from collections.abc import Iterable, Set

from msgspec.structs import replace

from looptop.model.code.awaited import Awaited, Nature, name_awaited
from looptop.model.code.code import Code
from looptop.model.code.frames import choose_site, own_frame
from looptop.model.routes.endings import Endings
from looptop.model.routes.state import OTHER
from looptop.model.waits.growth import Growth
from looptop.model.waits.stuck_requests import StuckRequests
from looptop.model.waits.view import Holder, Outlived, Standing, Wait, WaitKey, WaitsView
from looptop.wire import messages as wire

_LEAK_SIZE = 200
_ENDS_SOON_MS = 300_000  # a sleep or a timer that ends within this time is no leak
_BACKLOG_SIZES = {"queue": 1000, "buffer": 10 * 2**20}  # in items, and in bytes
_UNREAD_MS = 3000  # in which whoever started a task may still come for its exception
_MAX_EMPTIED = 100
_MAX_PAST = 50
_WITH_SOURCE = 30


class WaitsState:
    def __init__(self, code: Code, stuck_ms: float, requests: StuckRequests) -> None:
        self.view: WaitsView | None = None
        self.standing: list[Standing] = []  # the unanswered requests of the last census
        self.withdrawn: list[Wait] = []  # the latest whose `stuck` was withdrawn
        self._code, self._stuck_ms, self._requests = code, stuck_ms, requests
        self._growth: dict[WaitKey, Growth] = {}
        self._emptied: dict[WaitKey, Growth] = {}  # of queues and buffers that are no longer told of
        self._listened_at = float("-inf")
        self._troubled: dict[WaitKey, Wait] = {}
        self._in_cycles: set[WaitKey] = set()  # at the last census

    def reset(self) -> None:
        self._troubled, self.withdrawn = {}, []
        self._requests.reset()
        self.view = self.view and replace(self.view, past=())

    def forget_census(self) -> None:
        """No more will come, so nothing is known to wait now."""
        self.settle()
        self.view = self.view and replace(self.view, groups=(), past=tuple(self._troubled.values()), omitted=0)

    def settle(self) -> None:
        """No more censuses will come, so a stuck request that seems to have ended ok is taken to have done so."""
        self._requests.begin_census()
        self._withdraw(self._requests.end_census()[0])

    def add_endings(self, endings: Endings) -> None:
        self._withdraw(self._requests.add_endings(endings))

    def add(self, census: wire.Waits) -> None:
        self.standing = []
        self._requests.begin_census()
        by_key: dict[WaitKey, list[tuple[Wait, wire.WaitGroup]]] = {}
        for group in census.groups:
            wait = self._judge(self._read(group), group, census.at)
            by_key.setdefault(wait.key, []).append((wait, group))
        withdrawn, given_a_line = self._requests.end_census()
        self._withdraw(withdrawn)
        self._in_cycles = {key for key, parts in by_key.items() if any(each.cycle is not None for _, each in parts)}
        self._follow_growth(by_key.keys(), census.at)
        if census.listening:
            self._listened_at = census.at
        waits = [self._join(parts, self._growth[key], census) for key, parts in by_key.items()]
        waits.sort(key=lambda wait: (not wait.trouble, wait.delegates, -wait.count, -wait.longest))
        for wait in waits[:_WITH_SOURCE]:
            for site in (wait.site, *(holder.site for holder in wait.holders or ())):
                self._code.want_source(site)
        troubled = {wait.key: wait for wait in waits if wait.trouble}
        earlier = list(self._troubled.items())[-_MAX_PAST:]
        past = {key: wait for key, wait in earlier if key not in troubled and key not in given_a_line}
        self._troubled = past | troubled
        self.view = WaitsView(census.at, tuple(waits), tuple(past.values()), census.omitted)

    def _follow_growth(self, keys: Set[WaitKey], at: float) -> None:
        """A queue that empties is remembered, so that one which is flushed in batches is seen to fall too."""
        gone = {key: growth for key, growth in self._growth.items() if key not in keys}
        unsited = {key[:2]: key for key in gone if key[2] is None}
        self._growth = {key: growth for key, growth in self._growth.items() if key in keys}
        for key in (each for each in keys if each not in self._growth):
            # An agent may find a group's line only after its first census.
            earlier = unsited.pop(key[:2], None) if key[2] else None
            self._growth[key] = self._emptied.pop(key, gone.pop(earlier) if earlier else Growth())
        for key, growth in gone.items():
            if key[0] in _BACKLOG_SIZES:
                growth.add(at, 0, 0)
                self._emptied[key] = growth
        self._emptied = dict(list(self._emptied.items())[-_MAX_EMPTIED:])

    def _withdraw(self, keys: set[WaitKey]) -> None:
        if not keys or self.view is None:
            return
        gone = [self._troubled.pop(key) for key in keys if key in self._troubled]
        self._troubled |= {wait.key: replace(wait, stuck=False) for wait in gone if wait.outlived}
        self.withdrawn = [*self.withdrawn, *gone][-_MAX_PAST:]
        groups = tuple(replace(wait, stuck=False) if wait.key in keys else wait for wait in self.view.groups)
        past = tuple(self._troubled[wait.key] for wait in self.view.past if wait.key in self._troubled)
        self.view = replace(self.view, groups=groups, past=past)

    def _read(self, group: wire.WaitGroup) -> Wait:
        stack, made = self._code.frames(group.stack), self._code.frames(group.made)
        awaits = group.kind in ("task", "request")
        on, nature = name_awaited(group.on, group.category, stack) if awaits else Awaited(group.on)
        return Wait(
            kind=group.kind,
            on=on,
            subject=group.on,
            delegates=nature is Nature.TASKS,
            site=own_frame(stack) or own_frame(made) or choose_site(stack or made),
            count=group.count,
            longest=group.longest,
            at_least=group.at_least,
            stack=stack,
            made=made,
            awaited_by=self._code.frames(group.awaited_by),
            task=group.task,
            routes=tuple(each.route for each in group.routes),
            is_lock=group.category == "lock",
            holders=self._holders(group),
            keeps_alive=group.keeps_alive,
            size=(group.size or 0) if group.kind in _BACKLOG_SIZES else None,
            port=group.port,
            died=group.kind == "dead" and group.longest >= _UNREAD_MS,
        )

    def _judge(self, wait: Wait, group: wire.WaitGroup, at: float) -> Wait:
        standing = list(self._standing(wait, group))
        self.standing += standing
        if group.category == "lock" and group.unchanged is not None:
            lasts = wait.key in self._in_cycles and group.unchanged > 0
            stuck = group.unchanged >= self._stuck_ms or (group.cycle is not None and lasts)
            return replace(wait, stuck=stuck, cycle=group.cycle if stuck else None)
        if group.category in ("sleep", "stream") or (group.in_thread and self._sleeps_in_thread(wait)):
            return wait
        routes = [each.route for each in standing if self._requests.is_stuck(wait.key, each, at)]
        stuck = self._requests.is_stuck_behind_answer(wait.key, wait.routes, group.longest, at) or bool(routes)
        return replace(wait, stuck=stuck, routes=tuple(dict.fromkeys([*filter(None, routes), *wait.routes])))

    @staticmethod
    def _standing(wait: Wait, group: wire.WaitGroup) -> Iterable[Standing]:
        if group.unanswered is None:
            return
        counts = {each.route: each.requests for each in group.routes}
        for route, stood in group.unanswered_by or [(next(iter(counts), None), group.unanswered)]:
            about = group.passed, group.watched, group.at_least
            named = None if route == OTHER else route  # it has not reached its router, and will end under another name
            yield Standing(named, wait.site, wait.on, counts.get(route or "", 1), stood, *about)

    def _sleeps_in_thread(self, wait: Wait) -> bool:
        """A sleep has no frame of its own, so only the text of its line shows it."""
        self._code.want_source(wait.site)
        excerpt = self._code.excerpt(wait.stack[0]) if wait.stack else None
        return excerpt is not None and re.search(self._code.language.sleep, excerpt.text) is not None

    def _holders(self, group: wire.WaitGroup) -> tuple[Holder, ...] | None:
        """None if unknown. Unless it is `paired`, a lock with no task as its holder may be held for a thread."""
        stacks = [(each, self._code.frames(each.stack)) for each in group.holders or ()]
        known = tuple(
            Holder(site, stack, each.count, each.route, each.held, each.request_ended)
            for each, stack in stacks
            if (site := choose_site(stack))
        )
        return known if known or (group.holders == () and group.paired) else None

    def _join(self, parts: list[tuple[Wait, wire.WaitGroup]], growth: Growth, census: wire.Waits) -> Wait:
        """Makes one row of the agent's groups at one site. The agent cannot tell the app's lines from a library's."""
        first, group = max(parts, key=lambda part: _rank(*part))
        total, longest = sum(wait.count for wait, _ in parts), max(wait.longest for wait, _ in parts)
        unconnected = total - sum(each.connected for _, each in parts)
        growth.add(census.at, unconnected if first.size is None else first.size, longest)
        ends_soon = group.due is not None and group.due < _ENDS_SOON_MS
        may_leak = first.is_waiting and first.kind != "request" and not first.stuck and not ends_soon
        piles_up = first.size is not None and growth.is_steady()
        return replace(
            first,
            count=total,
            longest=longest,
            routes=tuple(dict.fromkeys([*first.routes, *(route for wait, _ in parts for route in wait.routes)])),
            port=first.port if all(wait.port == first.port for wait, _ in parts) else None,
            keeps_alive=any(wait.keeps_alive for wait, _ in parts),
            growth=growth.rate(),
            leaks=may_leak and unconnected >= _LEAK_SIZE and growth.is_steady_and_keeps_its_oldest(),
            piles_up=piles_up,
            backlog=piles_up and (first.size or 0) >= _BACKLOG_SIZES[first.kind],
            outlived=self._outlived(group, [each for _, each in parts], census),
        )

    def _outlived(self, first: wire.WaitGroup, groups: list[wire.WaitGroup], census: wire.Waits) -> Outlived | None:
        """A process that listens, or that did so lately, is not on its way out, whatever else has ended in it."""
        if first.outlived is None or census.listening is not False:
            return None
        if min(first.outlived_by, census.at - self._listened_at) < self._stuck_ms:
            return None
        alike = (each for each in groups if each.outlived and _first_route(each) == _first_route(first))
        return Outlived(first.outlived, first.outlived_by, sum(each.count for each in alike))


def _rank(wait: Wait, group: wire.WaitGroup) -> tuple[float, ...]:
    """Of the agent's groups at one site, the highest lends the row its stacks and its route."""
    leaving = group.outlived is not None, bool(group.outlived and group.routes), group.outlived_by
    return wait.cycle is not None, wait.stuck, *leaving, wait.size or 0, wait.longest


def _first_route(group: wire.WaitGroup) -> str | None:
    return group.routes[0].route if group.routes else None

"""One pass over a loop's tasks. Its steps are generators that yield often, so that it can be run in short slices."""

import weakref
from collections.abc import Generator
from itertools import chain
from typing import Any

from looptop_agent import frameworks
from looptop_agent.app_errors import raise_if_from_app, tolerating
from looptop_agent.loops.tasks import Tasks
from looptop_agent.probes.waits.connections import connection_in, is_open
from looptop_agent.probes.waits.group import Group
from looptop_agent.probes.waits.in_threads import Threads
from looptop_agent.probes.waits.kinds import OPEN_RPC, POLL
from looptop_agent.probes.waits.lock_survey import survey_locks
from looptop_agent.probes.waits.locks import Lock
from looptop_agent.probes.waits.origins import Origins
from looptop_agent.probes.waits.passing import Passing
from looptop_agent.probes.waits.register import Register
from looptop_agent.probes.waits.unanswered import Unanswered
from looptop_agent.probes.waits.wait import Adopted, Place, Wait, adopt_request, ancestors, chain_of
from looptop_agent.request import Request
from looptop_agent.transport.protocol import Message

_KNOWN_TASKS_A_STEP = 32
_ADOPTIONS_A_GROUP = 4  # tasks that one census searches for a request that nobody followed
_MAX_IN_THREADS = 64  # requests whose threads one census looks for, oldest first
_LARGE_GROUP = 50  # it may become a leak, so its connections and its origin are looked for
# If a group grows by this share in one census, censuses come sooner for this long, so that a reader can see the leak.
_FAST_GROWTH, _HURRY_MS = 0.03, 12_000
_HURRY_AGAIN_MS = 60_000  # so that a group which only goes up and down costs little
# Censuses also come sooner while a request has waited between these multiples of `--stuck`, at a line that no request
# has got past.
_MAY_HANG_FROM, _MAY_HANG_UNTIL = 0.2, 1.5


class Census:
    def __init__(self, register: Register, at: float) -> None:
        self.register, self._at = register, at
        self._tasks: Tasks = register.tasks
        self.groups: dict[Place, Group] = {}
        self._locks: dict[int, Lock] = {}
        self._in_threads: list[Group] = []
        self._moved: list[tuple[Group, Group]] = []  # from a line that awaits a thread, to that thread's
        self._ready: list[weakref.ref[Any]] = []
        self._has_servers = frameworks.any_imported()
        self._unanswered = Unanswered(register, at)
        self.size = 0
        self.ended: list[weakref.ref[Any]] = []  # tasks that may have an unread error
        self.is_urgent = False
        self.growing: set[int] = set()  # the ids of the code of tasks whose origin is wanted

    def take(self, origins: Origins, passing: Passing, stuck_ms: float) -> Generator[None, None, None]:
        register, at = self.register, self._at
        for index, reference in enumerate(chain.from_iterable(register.tasks.pending(self.ended))):
            try:
                if self._visit(reference) or not index % _KNOWN_TASKS_A_STEP:
                    yield
            except Exception as error:  # it is no ordinary task
                raise_if_from_app(error)
        yield from register.forget_ended(at, self.size, self.ended)
        yield from self._unanswered.settle()
        yield from survey_locks(register, self._locks, self._ready, at)
        for reference, stack in reversed(origins.known()):
            if (wait := register.get(reference)) is not None and wait.came < at == wait.seen:
                self.groups[wait.place].made = stack
        self._in_threads = yield from self._follow_into_threads()
        self._watch_passing(passing, stuck_ms)

    def has_lock_waiters(self) -> bool:
        return bool(self._locks)

    def describe(self, most: int) -> Generator[None, None, Message]:
        register, at = self.register, self._at
        for old, new in self._moved:
            new.outlived = new.outlived or old.outlived
        groups = [*(each for each in self.groups.values() if each.count), *self._in_threads]
        described = []
        for group in sorted(groups, key=self._importance, reverse=True)[:most]:
            described.append(group.describe(self._tasks, self._oldest_lock(group), at, register.first_at))
            self._note_growth(group)
            yield
        for place, group in self.groups.items():
            place.count = group.count
        return {"groups": described, "omitted": self.size - sum(facts["count"] for facts in described)}

    def _visit(self, reference: "weakref.ref[Any]") -> bool:
        """Adds the task to its group. Returns True if it had to be described afresh, which is the costly part."""
        tasks, task = self._tasks, reference()
        if task is None or not tasks.is_pending(task):
            return False
        wait, waiter = self.register.get(reference), tasks.waiter(task)
        if waiter is None:
            self._ready.append(reference)
            self._unanswered.add_ready(task)
            return True
        costly = wait is None or wait() is not waiter
        if wait is None or costly:
            wait = self.register.add(reference, task, waiter, self._at)
        self.size += 1
        wait.seen, place = self._at, wait.place
        group = self.groups.get(place) or self.groups.setdefault(place, Group(wait))
        group.count += 1
        if wait.came < group.oldest.came:
            group.oldest = wait
        if wait.lock is not None:
            self._count_waiter(wait, wait.lock, group)
        request = wait.request() if wait.request else None
        if request is not None and request.source is not None:
            self._count_request(wait, request, group)
            return costly
        group.connected += place.kind is OPEN_RPC
        if self._has_servers:
            costly = self._count_adopted(wait, task, group) or costly
        if place.count >= _LARGE_GROUP and wait.connection != ():
            costly = self._count_connection(wait, task, group) or costly
        return costly

    def _count_waiter(self, wait: Wait, key: int, group: Group) -> None:
        lock = self._locks.get(key) or self._locks.setdefault(key, Lock(self._at, wait))
        lock.waiters += 1
        lock.stayed += wait.since < self._at
        group.locks.add(key)

    def _count_request(self, wait: Wait, request: Request, group: Group) -> None:
        group.connected += request.is_connected()
        if request.is_connection:
            return
        if route := request.route():
            group.routes[route] += 1
        self._unanswered.add(wait, request, group, route)

    def _count_adopted(self, wait: Wait, task: Any, group: Group) -> bool:
        """Finds the route of a request that was not followed. Returns True if the task had to be searched for it."""
        if wait.adopted and wait.adopted.has_parent and self._tasks.parent(task) is None:
            wait.adopted = None  # the request may have been answered without it
        has_lasted = wait.came < self._at or self._at == self.register.first_at
        look = wait.adopted is None and has_lasted and (group.adoptions < _ADOPTIONS_A_GROUP or group.oldest is wait)
        if look:
            group.adoptions += 1
            wait.adopted = ()
            request = adopt_request(self._tasks, task)
            if request and not request.opens_connection():
                wait.adopted = Adopted(request.route(), request.answer_begun(), self._tasks.parent(task) is not None)
        if wait.adopted:
            route, answer_begun, _ = wait.adopted
            if route:
                group.routes[route] += 1
            if not answer_begun and not wait.place.kind.on_tasks and not self._is_streams(wait, task):
                self._unanswered.note(wait, group, route)
        return look

    def _is_streams(self, wait: Wait, task: Any) -> bool:
        """Whether the task waits for its client, as a stream or a long poll does.

        Before Python 3.12, a Socket.IO poll waits in a child task, so the parent is checked too.
        """
        parent = self._tasks.parent(task) if wait.adopted and wait.adopted.has_parent else None
        above = None if parent is None else self.register.get(weakref.ref(parent))
        return wait.place.kind.category == "stream" or (above is not None and above.place.kind is POLL)

    def _follow_into_threads(self) -> Generator[None, None, list[Group]]:
        """Moves each request that awaits a thread to a group at that thread's line, and returns those groups."""
        if not self._unanswered.in_threads:
            self.register.threads = {}
            return []
        threads = Threads(self.register, self._at)
        yield from threads.read()
        groups: dict[object, Group] = {}
        for wait, old, route in sorted(self._unanswered.in_threads, key=lambda each: each[0].since)[:_MAX_IN_THREADS]:
            spot = threads.find(wait)
            if spot is None:
                old.note_unanswered(wait.since, route)
            elif spot.line:
                new = groups.get(spot.line) or groups.setdefault(spot.line, Group(wait))
                new.thread_stack = new.thread_stack or spot.stack
                old.pass_one_to(new, route)
                self._moved.append((old, new))
                new.note_unanswered(spot.since, route)
            yield
        return list(groups.values())

    def _watch_passing(self, passing: Passing, stuck_ms: float) -> None:
        standing = {}
        for place, group in self.groups.items():
            if group.unanswered and place.kind.category == "other":
                standing[place] = min(group.unanswered.values())
                stood_share = (self._at - standing[place]) / max(stuck_ms, 1)
                self.is_urgent |= place.passed_at is None and _MAY_HANG_FROM < stood_share < _MAY_HANG_UNTIL
                group.is_watched = passing.is_watched(place, self._at)
        passing.follow(standing, self._at, stuck_ms)

    def _count_connection(self, wait: Wait, task: Any, group: Group) -> bool:
        """Each connection counts once, since leaked tasks may all refer to one client of a database."""
        place = wait.place
        # The search is costly. Once many tasks in a row had no connection of their own, each census searches only one.
        look = wait.connection is None and (place.unconnected < _LARGE_GROUP or not group.searched)
        if look:
            wait.connection, group.searched = (), True
            found = (connection_in(chain_of(self._tasks, each)) for each in (task, *ancestors(self._tasks, task)))
            wait.connection = next(filter(None, found), ())
            before, place.last_connection = place.last_connection, id(wait.connection)
            place.unconnected = 0 if wait.connection and before != place.last_connection else place.unconnected + 1
        if wait.connection and (connection := wait.connection()) is not None and is_open(connection):
            group.connections.add(id(connection))
        return look

    def _oldest_lock(self, group: Group) -> Lock | None:
        locks = map(self._locks.__getitem__, group.locks)
        return min(
            locks, key=lambda lock: (group.oldest.place not in lock.cycle_places, lock.unchanged_since), default=None
        )

    def _importance(self, group: Group) -> tuple[bool, int, float]:
        return bool(group.locks or group.unanswered or group.outlived), group.count, -group.oldest.came

    def _note_growth(self, group: Group) -> None:
        oldest = group.oldest
        grows = group.count >= _LARGE_GROUP and group.count > oldest.place.count and oldest.came < self._at
        if grows and group.count > oldest.place.count * (1 + _FAST_GROWTH):
            if self._at > oldest.place.hurried_until + _HURRY_AGAIN_MS:
                oldest.place.hurried_until = self._at + _HURRY_MS
            self.is_urgent |= self._at < oldest.place.hurried_until
        if grows and not group.made:
            with tolerating:  # it has ended
                self.growing.add(id(self._tasks.coroutine(oldest.task()).cr_code))

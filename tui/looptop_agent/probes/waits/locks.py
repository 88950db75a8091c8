"""For each lock, semaphore and pool that has waiters: when it last changed hands, who holds it, and deadlocks."""

import weakref
from collections.abc import Callable
from typing import Any

from looptop_agent.app_errors import tolerating
from looptop_agent.probes.waits.wait import Place, Wait
from looptop_agent.transport.protocol import now

# For each pool, objects that it makes anew whenever it lends a connection. While they stay the same, none was returned.
_LOANS: dict[str, Callable[[Any], list[Any]]] = {
    "asyncpg pool": lambda pool: [each._in_use for each in pool._holders if each._in_use is not None],
    "httpx pool": lambda pool: [each for each in pool._requests if each.connection is not None],
}
_LOANS["httpx2 pool"] = _LOANS["httpx pool"]


class Lock:
    """A lock, semaphore or pool that has waiters, as one census saw it."""

    def __init__(self, unchanged_since: float, first: Wait) -> None:
        self.unchanged_since = unchanged_since
        self.first = first  # any of its waiters
        self.waiters = 0
        self.stayed = 0  # waiters that the census before saw too
        self.gives_up_at: float | None = None  # when the timeout of `first` ends, if it has one
        self.loans: list[weakref.ref[Any]] = []
        self.holders: list[weakref.ref[Any]] | None = None  # tasks. None: unknown.
        self.held_since: dict[weakref.ref[Any], float] = {}  # the first census that is known to have seen each hold it
        self.is_paired = False  # the function in which `first` waits also calls `release`
        self.holders_stayed = True  # each is at the wait where the census before saw it
        self.cycle: int | None = None
        self.cycle_places: set[Place] = set()  # its other waiters are only queued behind the cycle

    def note_loans(self, pool: Any) -> None:
        with tolerating:
            self.loans = list(map(weakref.ref, _LOANS[self.first.place.kind.on](pool)))

    def follow(self, before: "Lock", at: float) -> None:
        """Keeps the last census's `unchanged_since` if the lock has not changed hands.

        It is unchanged if all its earlier waiters still wait. But waiters also leave by timing out, so it is unchanged
        too if it has lent the same connections, or if its waiters have timeouts and it has the same holders.
        """
        same_loans = bool(self.loans) and self.loans == before.loans
        same_holders = self.holders == before.holders and self.holders_stayed
        times_out = self.gives_up_at is not None
        if self.holders == []:  # it may have an unseen holder, so a waiter that left before its timeout was served
            times_out &= before.first.seen == at or (before.gives_up_at or 0) <= now()
        same_hands = same_loans if self.loans else same_holders and self.holders is not None and times_out
        if self.stayed >= before.waiters or same_hands:
            self.unchanged_since = before.unchanged_since
            self.held_since = {task: before.held_since.get(task, since) for task, since in self.held_since.items()}


def mark_cycles(locks: dict[int, Lock], awaited: "dict[weakref.ref[Any], Wait]") -> None:
    """Numbers each deadlock.

    `awaited` has the wait of each holder. A lock is deadlocked only if all its holders are.
    """
    waits = {key: [awaited.get(task) for task in lock.holders] for key, lock in locks.items() if lock.holders}
    needs = {key: {None if wait is None else wait.lock for wait in each} for key, each in waits.items()}
    while free := [key for key, others in needs.items() if not others <= needs.keys()]:
        for key in free:
            del needs[key]
    for number, start in enumerate(needs):
        if locks[start].cycle is None and start in (reached := _reach(needs, start)):
            cycle = {key for key in reached if start in _reach(needs, key)}
            for wait in (wait for key in cycle for wait in waits[key]):
                if wait is not None and wait.lock in cycle:
                    locks[wait.lock].cycle = number
                    locks[wait.lock].cycle_places.add(wait.place)


def _reach(needs: dict[int, set[Any]], start: int) -> set[int]:
    reached: set[int] = set()
    pending = [start]
    while pending:
        new = needs[pending.pop()] - reached
        reached |= new
        pending += new
    return reached

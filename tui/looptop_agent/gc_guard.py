"""Keeps the app's finalizers off the agent's threads. SQLite, Tcl and asyncio all fail when used from the wrong one.

A finalizer could get there in two ways:

- A collection runs on whichever thread allocates. So while one of the agent's threads is awake, the collector's
  thresholds are raised too high to be reached. They are restored whenever that thread waits. gc.get_threshold and
  gc.set_threshold are replaced, so that the app does not see the change.
- The thread that drops the last reference to an object frees it. So the agent's threads only "borrow" the app's
  objects. If the app has dropped one meanwhile, it is handed back to be freed on the thread that it came from.
"""

import _signal  # type: ignore[import-not-found]
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from itertools import compress, count, repeat, starmap
from operator import setitem
from typing import Any, TypeVar

from looptop_agent.atomic import call_once, calls, has_gil
from looptop_agent.unpatched import _thread, time

_Object = TypeVar("_Object")

_OUT_OF_REACH = 2_000_000_011, 2_000_000_012, 2_000_000_013  # no app chooses these, so they can be told from its own
_ONLY_BORROWED = 2  # the references that are ours: the list of borrowed objects, and getrefcount's argument
_GIL_YIELD_S = 0.0002  # how long a loop sleeps so that the agent's thread can get the GIL

_get_threshold, _set_threshold = gc.get_threshold, gc.set_threshold


class GcGuard:
    """Only one of the agent's threads is awake at a time. Each must do all its waiting through `wait` or `sleep`."""

    def __init__(self) -> None:
        self._awake = _thread.allocate_lock()
        self._threads: set[int] = set()
        self._wakes = self._wakes_seen = 0
        self._lender = 0
        self._borrowed: dict[int, dict[int, object]] = {}  # by the thread that they came from, then by id
        self._dropped: dict[int, deque[list[object]]] = {}  # borrowed objects that only we still hold, by lender
        # These steps are chains of built-in iterators, so that no other thread runs in between (see atomic.py).
        # `replaced` maps each out-of-reach value to the app's threshold that it replaced. So the app's thresholds are
        # the current ones, with each out-of-reach value mapped back.
        replaced: Any = {}
        self._app_thresholds: Any = map(map, repeat(replaced.get), calls(_get_threshold), calls(_get_threshold))
        remember = map(replaced.update, map(zip, repeat(_OUT_OF_REACH), self._app_thresholds))
        raise_thresholds = _with_collector_off(remember, calls(_set_threshold, *_OUT_OF_REACH))
        self._restore = starmap(_set_threshold, self._app_thresholds)
        raising: Any = {True: zip(*raise_thresholds, strict=False), False: repeat(None)}
        self._raise_if_awake = map(next, map(raising.get, calls(self._awake.locked)))
        self._enter = calls(self._awake.acquire), *raise_thresholds
        self._leave = self._restore, calls(self._awake.release)

    def start_thread(self, work: Callable[[], None]) -> None:
        """Runs `work`, which must not raise, on a new thread.

        It is not a threading.Thread, because apps count those and wait for them to end.
        """
        _thread.start_new_thread(next, (zip(*self._enter, call_once(self._run, work), *self._leave, strict=False),))

    def wait(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Calls a blocking built-in, with the app's thresholds restored until it returns.

        The built-in must not raise or allocate a container, since that could start a collection on this thread.
        """
        return self._wait(call_once(function, *arguments))[0]

    def sleep(self, ms: float) -> None:
        self.wait(time.sleep, max(ms, 0) / 1000)

    def sleep_and_read(self, ms: float, iterators: Iterable[Iterable[Any]]) -> list[list[Any]]:
        """Sleeps, and reads each iterator into a list in the same step as it wakes (see atomic.py)."""
        reads: Iterator[Iterator[list[Any]]] = (call_once(list, each) for each in iterators)
        return self._wait(call_once(time.sleep, max(ms, 0) / 1000), *reads)[1:]

    def borrow_from(self, ident: int) -> None:
        """Sets the thread to which the objects that are borrowed from now on will be handed back."""
        if _thread.get_ident() in self._threads:
            self._lender = ident

    def borrow(self, thing: _Object) -> _Object:
        """On an agent's thread, holds a reference to `thing` until that thread next waits. Elsewhere it does nothing.

        The caller must have dropped its own references by then.
        """
        if _thread.get_ident() in self._threads:
            self._borrowed.setdefault(self._lender, {})[id(thing)] = thing
        return thing

    def tidy(self) -> None:
        """Frees the objects that were handed back to this thread. A loop's thread calls it every few heartbeats."""
        dropped = self._dropped and self._dropped.get(_thread.get_ident())
        while dropped:
            dropped.popleft().clear()
        # A loop that releases and retakes the GIL every few milliseconds can starve the agent's thread. If that thread
        # is awake, the collector stays off meanwhile. So sleep briefly if it has made no progress.
        if self._awake.locked():
            if self._wakes_seen == self._wakes:
                time.sleep(_GIL_YIELD_S)
            self._wakes_seen = self._wakes

    def reset(self) -> None:
        """Restores the collector's thresholds in a forked child, which has none of the agent's threads."""
        next(self._restore)
        _unhide()
        GcGuard.__init__(self)

    def _run(self, work: Callable[[], None]) -> None:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())  # signals must go to the app's threads
        if (gc.get_threshold, gc.set_threshold) == (_get_threshold, _set_threshold):
            gc.get_threshold, gc.set_threshold = _hiding_get_threshold, _hiding_set_threshold
        self._threads.add(_thread.get_ident())
        try:
            work()
        finally:
            self._threads.discard(_thread.get_ident())
            self._hand_back()
            if not self._threads:
                _unhide()

    def _wait(self, blocking: Iterator[Any], *on_waking: Iterator[Any]) -> list[Any]:
        """Takes one item from each iterator, with no bytecode in between, and returns those items."""
        self._hand_back()
        items = next(zip(*self._leave, blocking, *self._enter, *on_waking, strict=False))
        self._wakes += 1
        return [items[len(self._leave)], *items[len(items) - len(on_waking) :]]

    def _hand_back(self) -> None:
        while self._borrowed:
            lender, by_id = self._borrowed.popitem()
            borrowed = list(by_id.values())
            by_id.clear()
            # Counting the references and dropping ours is one step, so the app cannot drop its own in between.
            # It picks indexes, since `compress` would itself hold a reference to each object that it considers.
            only_ours = compress(count(), map(_ONLY_BORROWED.__ge__, map(sys.getrefcount, borrowed)))
            borrowed[:] = map(borrowed.__getitem__, only_ours)
            if borrowed:
                self._dropped.setdefault(lender, deque()).append(borrowed)


def _with_collector_off(*steps: Iterator[object]) -> tuple[Iterator[object], ...]:
    """Wraps the steps so that the collector is disabled while they run.

    They allocate, which could otherwise start a collection before the thresholds have been raised.
    """
    if not has_gil():  # without a GIL, the app's threads could see the collector disabled
        return steps
    was_enabled, switches = [False], (calls(gc.disable), calls(gc.enable))
    note = map(setitem, repeat(was_enabled), repeat(0), calls(gc.isenabled))
    put_back = map(next, map(switches.__getitem__, calls(was_enabled.__getitem__, 0)))
    return note, switches[0], *steps, put_back


@wraps(_get_threshold)
def _hiding_get_threshold() -> Any:
    return tuple(next(guard._app_thresholds))


@wraps(_set_threshold)
def _hiding_set_threshold(*thresholds: int) -> None:
    """Replaces gc.set_threshold. While an agent's thread is awake, the new values apply once it next waits."""
    next(zip(call_once(_set_threshold, *thresholds), guard._raise_if_awake, strict=False))


def _unhide() -> None:
    if gc.get_threshold is _hiding_get_threshold:
        gc.get_threshold = _get_threshold
    if gc.set_threshold is _hiding_set_threshold:
        gc.set_threshold = _set_threshold


guard = GcGuard()

"""Runs several steps with no bytecode between them.

Python switches threads and runs signal handlers only between bytecodes. A chain of built-in iterators, such as `map`
over a built-in function, runs in C from start to end. So nothing of the app's can happen in the middle of one.
"""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress, repeat, starmap
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def calls(function: Callable[..., _Result], *arguments: object) -> Iterator[_Result]:
    """Returns an endless iterator that calls the function for each item. Only the function itself may allocate."""
    return starmap(function, repeat(arguments))


def call_once(function: Callable[..., _Result], *arguments: object) -> Iterator[_Result]:
    """Calls the function when the iterator is read, not now."""
    return starmap(function, [arguments])


def read_at_once(*iterators: Iterable[Any]) -> list[list[Any]]:
    """Reads each iterator into a list, with no other thread running meanwhile.

    The iterators must be chains of built-ins that do not release the GIL.
    """
    reading = map(list, iterators)
    if sys.version_info >= (3, 12):
        return list(reading)
    # Before 3.12, any allocation can start a collection, whose finalizers can let go of the GIL. If that happens while
    # Python makes the object for another thread's frame, and that frame returns meanwhile, the process crashes.
    was_enabled: list[bool] = []
    pause = chain(map(was_enabled.append, call_once(gc.isenabled)), call_once(gc.disable))
    resume = starmap(gc.enable, compress([()], was_enabled))
    try:
        steps: list[Any] = list(chain(pause, reading, resume))
    finally:
        for _ in resume:  # turns the collector back on, if an error kept the chain from doing so
            pass
    return steps[2 : 2 + len(iterators)]

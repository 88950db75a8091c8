"""How long a loop has waited for events: the base of ELU. Each clock is made and read on the loop's own thread."""

import sys
from asyncio import AbstractEventLoop
from collections.abc import Callable
from functools import cache
from time import perf_counter
from typing import Any

_UV_METRICS_IDLE_TIME = 1


class IdleClock:
    """For a kind of loop whose waiting cannot be measured."""

    def read_ms(self) -> float | None:
        return None

    def remove(self) -> None:
        pass


class SelectorClock(IdleClock):
    def __init__(self, selector: Any) -> None:
        self._selector = selector
        self._shadowed = vars(selector).get("select")
        self._idle_s = 0.0
        wait, clock = selector.select, perf_counter

        def select(timeout: float | None = None) -> Any:
            if timeout == 0:  # the loop has work, and only looks
                return wait(timeout)
            began = clock()
            try:
                return wait(timeout)
            finally:
                self._idle_s += clock() - began

        selector.select = self._wrapper = select

    def read_ms(self) -> float:
        return self._idle_s * 1000

    def remove(self) -> None:
        if vars(self._selector).get("select") is self._wrapper:
            del self._selector.select
            if self._shadowed is not None:
                self._selector.select = self._shadowed


class LibuvClock(IdleClock):
    def __init__(self, loop: AbstractEventLoop) -> None:
        unwrap, configure, self._idle_ns = _libuv()
        self._loop = loop
        self._pointer = unwrap(sys.modules["uvloop.loop"].libuv_get_loop_t_ptr(loop), None)
        if configure(self._pointer, _UV_METRICS_IDLE_TIME) != 0:
            raise OSError("this libuv keeps no idle time")

    def read_ms(self) -> float | None:
        # libuv frees the loop's metrics on close(), and a read after that crashes the process.
        return None if self._loop.is_closed() else self._idle_ns(self._pointer) / 1e6


@cache
def _libuv() -> tuple[Callable[..., int], Callable[..., int], Callable[..., int]]:
    from ctypes import PYFUNCTYPE, PyDLL, c_char_p, c_int, c_uint64, c_void_p, py_object, pythonapi

    # Prototypes of our own: setting argtypes on pythonapi's functions would change them for the app too.
    library = PyDLL(sys.modules["uvloop.loop"].__file__)
    return (
        PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi)),
        PYFUNCTYPE(c_int, c_void_p, c_int)(("uv_loop_configure", library)),
        PYFUNCTYPE(c_uint64, c_void_p)(("uv_metrics_idle_time", library)),
    )


def is_uvloop(loop: AbstractEventLoop) -> bool:
    return isinstance(loop, getattr(sys.modules.get("uvloop.loop"), "Loop", ()))


def idle_clock(loop: Any) -> IdleClock:
    try:
        return LibuvClock(loop) if is_uvloop(loop) else SelectorClock(loop._selector)
    except (AttributeError, ImportError, OSError, TypeError, ValueError):
        return IdleClock()

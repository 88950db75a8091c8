"""How long a uvloop loop has waited for events, from libuv's own count."""

import sys
from asyncio import AbstractEventLoop
from collections.abc import Callable
from functools import cache, partial

_UV_METRICS_IDLE_TIME = 1


def is_uvloop(loop: AbstractEventLoop) -> bool:
    return isinstance(loop, getattr(sys.modules.get("uvloop.loop"), "Loop", ()))


def idle_ns_reader(loop: AbstractEventLoop) -> Callable[[], int | None]:
    """libuv frees the count on close(), so call the reader only from the loop's thread, while the loop is open."""
    try:
        unwrap, configure, read_idle_ns = _functions()
        pointer = unwrap(sys.modules["uvloop.loop"].libuv_get_loop_t_ptr(loop), None)
        if configure(pointer, _UV_METRICS_IDLE_TIME) == 0:
            return partial(read_idle_ns, pointer)
    except (AttributeError, ImportError, OSError, ValueError):
        pass
    return lambda: None


@cache
def _functions() -> tuple[Callable[..., int], Callable[..., int], Callable[..., int]]:
    from ctypes import PYFUNCTYPE, PyDLL, c_char_p, c_int, c_uint64, c_void_p, py_object, pythonapi

    # Prototypes of our own: setting argtypes on pythonapi's functions would change them for the app too.
    library = PyDLL(sys.modules["uvloop.loop"].__file__)
    return (
        PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi)),
        PYFUNCTYPE(c_int, c_void_p, c_int)(("uv_loop_configure", library)),
        PYFUNCTYPE(c_uint64, c_void_p)(("uv_metrics_idle_time", library)),
    )

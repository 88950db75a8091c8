"""Keeps an exception of the app's signal handler from being lost in the agent's code.

Python runs a handler wherever the main thread happens to be, and a handler may raise: that is how Ctrl+C and
timeouts by SIGALRM work. So where the agent catches errors on an app's thread, it lets these through.
"""

import _signal  # type: ignore[import-not-found]
from collections.abc import Callable, Generator
from functools import partial
from itertools import pairwise
from types import FrameType, TracebackType


def is_from_app(error: BaseException) -> bool:
    if isinstance(error, KeyboardInterrupt):
        return True
    frames: list[FrameType] = []
    traceback: TracebackType | None = error.__traceback__
    while traceback is not None:
        frames.append(traceback.tb_frame)
        traceback = traceback.tb_next
    return any(_is_signal_handler(frame, caller) for caller, frame in pairwise(frames))


def raise_if_from_app(error: BaseException) -> None:
    if is_from_app(error):
        raise error


def _is_signal_handler(frame: FrameType, caller: FrameType) -> bool:
    """It is installed as one, or was given the frame that it interrupted."""
    if str(frame.f_globals.get("__name__")).startswith("looptop_agent"):
        return False
    handlers = map(_signal.getsignal, range(1, _signal.NSIG))
    return any(getattr(handler, "__code__", None) is frame.f_code for handler in handlers) or any(
        value is caller or (type(value) is tuple and value and value[-1] is caller) for value in frame.f_locals.values()
    )


def gc_callback(function: Callable[[], None]) -> Callable[[str, object], object]:
    """Wraps a function, which may be called twice, for gc.callbacks.

    The collector drops a callback's exception, and a handler can run before a function's first `try`. A generator
    resumes inside its `try`, so it can catch the exception and have Python raise it again after the collection.
    """
    steps = _call_on_each_step(function)
    next(steps)
    return partial(max, key=steps.send)  # a built-in that takes two arguments, so no other Python frame is entered


class _Raiser:
    def __init__(self) -> None:
        self.errors: list[BaseException] = []

    def __bool__(self) -> bool:
        raise self.errors.pop()


_raiser = _Raiser()


def _call_on_each_step(function: Callable[[], None]) -> Generator[int, object, None]:
    caught: BaseException | None = None
    while True:
        try:
            error, caught = caught, None
            if error is not None and is_from_app(error):
                function()
                from ctypes import py_object, pythonapi

                _raiser.errors.append(error)
                # Python runs what is pending after each call and each backward jump, so none comes before the yield.
                (_,) = map(pythonapi["Py_AddPendingCall"], [pythonapi["PyObject_IsTrue"]], [py_object(_raiser)])
            error = None
            while True:
                yield 0
                function()
        except GeneratorExit:
            return
        except BaseException as raised:
            caught = raised

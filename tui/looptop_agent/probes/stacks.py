"""Reads the stacks of running threads. No frame is kept, because a frame keeps the app's objects alive."""

import gc
import operator
import os
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, CoroutineType, FrameType
from typing import Any

from looptop_agent.transport.protocol import MAX_TEXT
from looptop_agent.unpatched import _thread

Frame = tuple[str, int, str]

_INNER_FRAMES = 96
_OUTER_FRAMES = 32
_ASYNCIO_TURN = {"_run", "_run_once", "_run_forever_setup"}
_AGENT = os.path.dirname(os.path.dirname(__file__))
_WRAPPERS = f"{_AGENT}/frameworks/", f"{_AGENT}/probes/waits/origins.py"  # these only pass the app's calls on
_COMPREHENSIONS = frozenset(("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"))


def has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def can_read_other_threads() -> bool:
    """Without the GIL, Python 3.13 frees a frame while another thread is reading it, and crashes."""
    return sys.version_info >= (3, 14) or has_gil()


def current_frames() -> dict[int, FrameType]:
    """The innermost frame of each other thread."""
    if not can_read_other_threads():
        return {}
    if sys.version_info[:2] == (3, 11) and gc.isenabled():
        # 3.11 can start a collection while this call holds the interpreter's list of threads, and deadlock.
        # map makes the three calls with no bytecode between them, so the app never sees the collector off.
        steps = (gc.disable, sys._current_frames, gc.enable)
        frames: dict[int, FrameType] = list(map(operator.methodcaller("__call__"), steps))[1]
    else:
        frames = sys._current_frames()
    del frames[_thread.get_ident()]  # this very frame: a cycle that would keep all the others until a collection
    return frames


def outwards(frame: FrameType | None, until: FrameType | None = None) -> Iterator[FrameType]:
    while frame is not None and frame is not until:
        yield frame
        frame = frame.f_back


def in_asyncio(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("asyncio.")


def loop_base(caller: FrameType | None) -> FrameType | None:
    """The innermost frame that lasts as long as the loop runs. Only deeper frames can belong to a callback."""
    return next((f for f in outwards(caller) if not (f.f_code.co_name in _ASYNCIO_TURN and in_asyncio(f))), None)


def describe_frame(frame: FrameType) -> Frame:
    code = frame.f_code
    callers = (outer.f_code for outer in outwards(frame)) if code.co_name in _COMPREHENSIONS else ()
    return describe_line(code, frame.f_lineno, callers)


def describe_line(code: CodeType, line: int | None, callers: Iterable[CodeType]) -> Frame:
    file, function = code.co_filename, code.co_name
    if function in _COMPREHENSIONS and (enclosing := _enclosing_function(code, callers)):
        function = f"{enclosing}.{function}"
    if not file.startswith(("/", "<")):
        file = os.path.abspath(file)
    return file[-MAX_TEXT:], line or code.co_firstlineno, function[:MAX_TEXT]


def _enclosing_function(code: CodeType, callers: Iterable[CodeType]) -> str | None:
    names: list[str] = getattr(code, "co_qualname", "").split(".")
    if not hasattr(code, "co_qualname"):  # Python 3.10
        for caller in callers:
            if any(constant is code for constant in caller.co_consts):
                code = caller
                names.insert(0, code.co_name)
    return next((name for name in reversed(names) if name and not name.startswith("<")), None)


def shorten(frames: list[FrameType]) -> list[FrameType]:
    """Without the agent's wrappers. A very deep stack loses its repeats first, so that a recursion's caller stays."""
    frames = [frame for frame in frames if not frame.f_code.co_filename.startswith(_WRAPPERS)]
    if len(frames) <= _INNER_FRAMES + _OUTER_FRAMES:
        return frames
    inner = {(id(frame.f_code), frame.f_lasti): frame for frame in frames[:-_OUTER_FRAMES]}
    return list(inner.values())[:_INNER_FRAMES] + frames[-_OUTER_FRAMES:]


def describe_stack(frames: list[FrameType]) -> list[Frame]:
    """Innermost first."""
    return [describe_frame(frame) for frame in shorten(frames)]


def task_name(task: Any) -> str:
    """Of an asyncio or a trio task. One that asyncio only numbered is named after its coroutine."""
    if not hasattr(task, "get_name"):
        return str(task.name)[:MAX_TEXT]
    name, coroutine = str(task.get_name()), task.get_coro()
    if name.removeprefix("Task-").isdigit() and name.startswith("Task-") and type(coroutine) is CoroutineType:
        name = coroutine.__qualname__.rpartition("<locals>.")[2]
    return name[:MAX_TEXT]

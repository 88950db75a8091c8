"""Reads the stacks of running threads. No frame is kept, because a frame keeps the app's objects alive."""

import gc
import operator
import os
import sys
from collections.abc import Iterator
from types import FrameType

from looptop_agent.transport.protocol import MAX_TEXT
from looptop_agent.unpatched import _thread

Frame = tuple[str, int, str]

_INNER_FRAMES = 96
_OUTER_FRAMES = 32
_ASYNCIO_TURN = {"_run", "_run_once", "_run_forever_setup"}


def current_frames() -> dict[int, FrameType]:
    """The innermost frame of each other thread."""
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
    file = code.co_filename
    if not file.startswith(("/", "<")):
        file = os.path.abspath(file)
    return file[-MAX_TEXT:], frame.f_lineno or code.co_firstlineno, code.co_name[:MAX_TEXT]


def describe_stack(frames: list[FrameType]) -> list[Frame]:
    """Innermost first. A very deep stack loses its repeats first, so that the caller of a recursion stays."""
    limit = _INNER_FRAMES + _OUTER_FRAMES
    if len(frames) > limit:
        inner = {(id(frame.f_code), frame.f_lasti): frame for frame in frames[:-_OUTER_FRAMES]}
        frames = list(inner.values())[:_INNER_FRAMES] + frames[-_OUTER_FRAMES:]
    return [describe_frame(frame) for frame in frames]

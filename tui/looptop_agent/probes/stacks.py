"""Reads the stacks of running threads.

A running thread's frame can return at any bytecode, and holding it keeps the app's objects alive. So a stack is read in
one step (see atomic.py), and only its lines are kept. The functions that yield frames are lazy for that reason.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate, chain, compress, repeat, takewhile
from operator import attrgetter, is_not, not_
from types import CodeType, CoroutineType, FrameType
from typing import Any

from looptop_agent.atomic import call_once, has_gil, read_at_once
from looptop_agent.gc_guard import guard
from looptop_agent.paths import AGENT, STANDARD_LIBRARY
from looptop_agent.transport.protocol import MAX_TEXT
from looptop_agent.unpatched import _thread

Line = tuple[CodeType, int | None, int]  # a function's code, its line, and the offset of its instruction
Frame = tuple[str, int, str]  # as it is sent: the file, the line and the function

line_of: "attrgetter[Line]" = attrgetter("f_code", "f_lineno", "f_lasti")

RPC_TASK = "HandleExceptions"  # grpc names a task so, with the path that the client asked for in brackets

_INNER_FRAMES = 96
_OUTER_FRAMES = 32
_ASYNCIO = f"{STANDARD_LIBRARY}asyncio/"
_ASYNCIO_TURN = {"_run", "_run_once", "_run_forever_setup"}
# The agent's files whose functions only wrap the app's calls. Their frames are dropped from stacks.
_CENSUS_WRAPPERS = (f"probes/waits/{name}.py" for name in ("origins", "queues", "buffers", "sockets", "caller"))
_WRAPPERS = tuple(AGENT + name for name in ("frameworks/", "request.py", "patches.py", *_CENSUS_WRAPPERS))
_COMPREHENSIONS = frozenset(("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"))


def can_read_other_threads() -> bool:
    """Without the GIL, a frame can return while it is being read. That crashes 3.13, and later versions then free its
    variables on the thread that reads."""
    return has_gil()


def innermost_frame(ident: int) -> Iterator[FrameType | None]:
    """Yields the thread's innermost frame, or None."""
    return map(dict.get, call_once(sys._current_frames if can_read_other_threads() else dict), [ident])


def outwards(innermost: Iterable[FrameType | None]) -> Iterator[FrameType]:
    """Given an iterable of one frame or None, yields that frame and its callers."""
    steps: Iterator[Any] = chain(innermost, repeat("f_back"))
    return takewhile(bool, accumulate(steps, getattr))


def inside(base: Iterable[FrameType | None], frames: Iterator[FrameType]) -> Iterator[FrameType]:
    """Yields the frames that come before the one frame in `base`, which is not taken until they are read."""
    is_not_base: Iterator[Any] = map(partial, [is_not], base)
    return chain.from_iterable(map(takewhile, is_not_base, [frames]))


def read_stack(ident: int) -> list[Line]:
    """A thread's whole stack, innermost first."""
    return read_at_once(map(line_of, outwards(innermost_frame(ident))))[0]


def innermost_lines() -> dict[int, Line]:
    """Returns the innermost line of each thread but this one."""
    if not can_read_other_threads():
        return {}
    frames: dict[int, FrameType] = {}
    fill, empty = map(frames.update, call_once(sys._current_frames)), call_once(frames.clear)
    idents = chain.from_iterable([frames])
    _, found, lines, _ = read_at_once(fill, idents, map(line_of, chain.from_iterable([frames.values()])), empty)
    return {ident: line for ident, line in zip(found, lines, strict=True) if ident != _thread.get_ident()}


def running_code(idents: Iterable[int]) -> list[list[CodeType]]:
    """For each thread, the functions that it is in, innermost first."""
    frames: dict[int, FrameType] = {}
    fill, empty = map(frames.update, call_once(sys._current_frames)), call_once(frames.clear)
    stacks = (map(attrgetter("f_code"), outwards(map(frames.get, [ident]))) for ident in idents)
    return read_at_once(fill, *stacks, empty)[1:-1]


def frames_using(names: frozenset[str]) -> Iterator[FrameType]:
    """Yields the frames of other threads whose code uses one of these names. Use it only for long-lived frames."""
    for ident in innermost_lines():
        frames, twins = (outwards(innermost_frame(ident)) for _ in range(2))
        uses_one = map(not_, map(names.isdisjoint, map(attrgetter("f_code.co_names"), twins)))
        guard.borrow_from(ident)
        yield from map(guard.borrow, read_at_once(compress(frames, uses_one))[0])


def in_asyncio(code: CodeType) -> bool:
    return code.co_filename.startswith(_ASYNCIO)


def loop_base(caller: FrameType | None) -> FrameType | None:
    """The innermost frame that lasts as long as the loop runs. Only deeper frames can belong to a callback."""
    frames = outwards([caller])
    return next((f for f in frames if not (f.f_code.co_name in _ASYNCIO_TURN and in_asyncio(f.f_code))), None)


def describe_line(code: CodeType, line: int | None, stack: list[Line]) -> Frame:
    """`stack` is the one that the line is in."""
    file, function = code.co_filename, code.co_name
    if function in _COMPREHENSIONS and (enclosing := _enclosing_function(code, stack)):
        function = f"{enclosing}.{function}"
    if not file.startswith(("/", "<")):
        file = os.path.abspath(file)
    return file[-MAX_TEXT:], line or code.co_firstlineno, function[:MAX_TEXT]


def _enclosing_function(code: CodeType, stack: list[Line]) -> str | None:
    names: list[str] = getattr(code, "co_qualname", "").split(".")
    if not hasattr(code, "co_qualname"):  # Python 3.10
        for caller, _, _ in stack:
            if any(constant is code for constant in caller.co_consts):
                code = caller
                names.insert(0, code.co_name)
    return next((name for name in reversed(names) if name and not name.startswith("<")), None)


def shorten(stack: list[Line]) -> list[Line]:
    """Drops the agent's wrappers. A very deep stack loses its repeats first, so that a recursion's caller stays."""
    stack = [line for line in stack if not line[0].co_filename.startswith(_WRAPPERS)]
    if len(stack) <= _INNER_FRAMES + _OUTER_FRAMES:
        return stack
    inner = {(id(line[0]), line[2]): line for line in stack[:-_OUTER_FRAMES]}
    return list(inner.values())[:_INNER_FRAMES] + stack[-_OUTER_FRAMES:]


def describe_stack(stack: list[Line]) -> list[Frame]:
    """Innermost first."""
    return [describe_line(code, line, stack) for code, line, _ in shorten(stack)]


def task_name(task: Any) -> str:
    """Returns the name of an asyncio or a trio task. One that asyncio only numbered is named after its coroutine."""
    if not hasattr(task, "get_name"):
        return str(task.name)[:MAX_TEXT]
    # Not get_coro(): before Python 3.12.5, that crashes the process on an eager task which ended without waiting.
    name, coroutine = str(task.get_name()), getattr(task, "_coro", None)
    if name.removeprefix("Task-").isdigit() and name.startswith("Task-") and type(coroutine) is CoroutineType:
        name = coroutine.__qualname__.rpartition("<locals>.")[2]
    return RPC_TASK if name.startswith(f"{RPC_TASK}[") else name[:MAX_TEXT]

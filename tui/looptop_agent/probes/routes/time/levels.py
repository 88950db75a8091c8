"""Cuts a stack down to what explains a wait: the app's own lines, and where it enters and leaves each library."""

import weakref
from functools import lru_cache
from types import AsyncGeneratorType, CodeType, FrameType
from typing import Any, NamedTuple

from looptop_agent.paths import AGENT, STANDARD_LIBRARY, is_own
from looptop_agent.probes.stacks import Frame, Line, describe_line
from looptop_agent.probes.waits.chain import Link, frame_of

MAX_LEVELS = 24
_OWN = ""


class Level(NamedTuple):
    frame: Frame
    is_own: bool
    # It stays the same for as long as this frame stands at one await. None for the chunks of one stream.
    awaited: "weakref.ref[Any] | None" = None


def of_chain(links: list[Link], waiter: Any) -> list[Level]:
    """Innermost first."""
    levels, inwards = [], links[::-1]
    for index in _telling([code for code, _ in inwards]):
        code, owner = inwards[index]
        awaited = inwards[index - 1][1] if index else waiter
        kind, frame = type(awaited), frame_of(owner)
        reference = None if kind is AsyncGeneratorType else weakref.ref(waiter if kind is FrameType else awaited)
        levels.append(Level(describe_line(code, frame and frame.f_lineno, []), is_own(code.co_filename), reference))
    return levels


def of_thread(stack: list[Line]) -> list[Level]:
    lines = map(stack.__getitem__, _telling([code for code, _, _ in stack]))
    return [Level(describe_line(code, line, stack), is_own(code.co_filename)) for code, line, _ in lines]


def joined(inner: list[Level], outer: list[Level]) -> list[Level]:
    """Of a task or a thread, and of the task that awaits it."""
    return [*inner, *((each for each in outer if each.is_own) if has_own(inner) else outer)][:MAX_LEVELS]


def has_own(levels: list[Level]) -> bool:
    return any(each.is_own for each in levels)


def _telling(codes: list[CodeType]) -> list[int]:
    """Given innermost first. Libraries that called the app's code, such as a framework, are left out."""
    packages = [(index, name) for index, code in enumerate(codes) if (name := _package(code.co_filename)) is not None]
    kept, past_own = [], False
    for at, (index, name) in enumerate(packages):
        past_own = past_own or name == _OWN
        is_edge = at in (0, len(packages) - 1) or name != packages[at - 1][1] or name != packages[at + 1][1]
        if name == _OWN or (is_edge and not past_own):
            kept.append(index)
    return kept[:MAX_LEVELS]


def _package(file: str) -> str | None:
    return _OWN if is_own(file) else _library(file)


@lru_cache(maxsize=2048)
def _library(file: str) -> str | None:
    if file.startswith(AGENT):
        return None
    return file.rpartition("-packages/")[2].removeprefix(STANDARD_LIBRARY).partition("/")[0] or "/"

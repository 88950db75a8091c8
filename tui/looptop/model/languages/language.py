from collections.abc import Callable, Mapping
from typing import NamedTuple

from looptop.model.snapshot import Cause, Place


class Blocker(NamedTuple):
    """Native code has no frame, so a blocker is known by its call's name, a library in the stack, or a line's text."""

    advice: str
    in_call: str = "(?!)"
    in_path: str = "(?!)"
    in_caller: str = "(?!)"  # the frame that called the site
    in_line: str = "(?!)"
    needs_import: str | None = None
    only: Cause | None = None


class Remedies(NamedTuple):
    """The ends of the findings' sentences."""

    gc: str
    sync_io: str
    pools: Mapping[str, str]


class Language(NamedTuple):
    installed: tuple[str, ...]  # in the path of a library's file
    built_in: str  # begins the name of a runtime's file that is not on disk
    comment: str  # begins a comment at the end of a line
    has_gil: bool
    callback: Callable[[tuple[Place, ...]], tuple[Place, ...]]  # the running callback's part of a loop's stack
    phase: Callable[[tuple[Place, ...]], str | None]  # of the loop, where a stack shows it
    advice: Mapping[Cause, str]
    blockers: tuple[Blocker, ...]
    remedies: Remedies

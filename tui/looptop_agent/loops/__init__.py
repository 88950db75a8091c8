"""The heartbeat, and one file for each kind of loop.

Every Python under `looptop run` imports this module, so it imports almost nothing.
"""

from __future__ import annotations

import sys

# Maps a module that the app has imported to the file in this folder for its kind of loop. uvloop counts as asyncio.
KINDS = {
    "asyncio": "asyncio",
    "trio": "trio",
    "gevent.hub": "gevent",  # last: the other kinds can run on a thread that has a hub
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import FrameType
    from typing import Any, Protocol

    class Kind(Protocol):
        """The functions that each file in KINDS defines."""

        def current_loop(self) -> Any:
            """The loop that runs, or is about to run, on this thread. None if there is none."""

        def running_loops(self) -> Iterable[Any]:
            """The running loops of this kind, on all threads."""

        def call_soon(self, loop: Any, function: Callable[[], None]) -> None:
            """From any thread. It may raise if the loop has closed."""

        def begin_heartbeat(self, host: Any, loop: Any, caller: FrameType | None, adopted: bool) -> Any:
            """Starts a heartbeat, on the loop's thread. Returns None for a loop that must not be watched."""


def imported_kinds(modules: Iterable[str] = KINDS) -> list[Kind]:
    from importlib import import_module

    return [import_module(f"{__name__}.{KINDS[module]}") for module in modules if module in sys.modules]

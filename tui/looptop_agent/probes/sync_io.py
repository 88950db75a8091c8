"""Counts synchronous I/O on a loop. An audit hook cannot be removed and slows the app, so this is opt-in."""

import sys
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any

from looptop_agent import failures
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.paths import AGENT
from looptop_agent.probes.probe import LoopProbe
from looptop_agent.probes.stacks import Frame, describe_stack
from looptop_agent.transport.outbox import Outbox
from looptop_agent.unpatched import _thread

_CALLS = {
    "open": "open",
    "import": "import",
    "os.listdir": "listdir",
    "os.scandir": "listdir",
    "os.system": "subprocess",
    "subprocess.Popen": "subprocess",
    "socket.connect": "connect",
    "socket.getaddrinfo": "getaddrinfo",
    "socket.gethostbyname": "getaddrinfo",
    "sqlite3.connect": "sqlite3.connect",
    "time.sleep": "sleep",
}
_REPORT_MS = 200
_MAX_STACKS = 256  # between two reports


class SyncIoTracer(LoopProbe):
    """One tracer serves all loops."""

    def __init__(self, heartbeats: Mapping[int, Heartbeat], outbox: Outbox) -> None:
        self._outbox = outbox
        self._counts: dict[tuple[int, str, tuple[Frame, ...]], int] = {}

        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in _CALLS and (heartbeat := heartbeats.get(_thread.get_ident())):
                try:
                    self._count(heartbeat, event, args, sys._getframe(1))
                except Exception as error:
                    failures.note("agent", error)

        sys.addaudithook(audit)

    def poll(self, at: float) -> float:
        self.flush()
        return at + _REPORT_MS

    def flush(self) -> None:
        counts, self._counts = self._counts, {}
        for (loop, call, stack), count in list(counts.items()):
            self._outbox.put({"type": "sync_io", "loop": loop, "call": call, "stack": stack, "count": count})

    def _count(self, heartbeat: Heartbeat, event: str, args: tuple[Any, ...], caller: FrameType) -> None:
        if event == "socket.connect" and args[0].gettimeout() == 0:
            return
        if event == "open" and isinstance(args[0], int):  # wraps a descriptor that is already open
            return
        stack, _ = heartbeat.look(caller)
        if any(_is_part_of_another_call(code) for code, _, _ in stack):
            return
        frames = tuple(describe_stack(stack))
        # The agent's wrappers are already left out of the stack, so if its frame is innermost, the I/O is its own.
        if frames and frames[0][0].startswith(AGENT):
            return
        key = heartbeat.id, _CALLS[event], frames
        if key in self._counts or len(self._counts) < _MAX_STACKS:
            self._counts[key] = self._counts.get(key, 0) + 1


def _is_part_of_another_call(code: CodeType) -> bool:
    """Whether to ignore calls under this function.

    An import counts once, however many files it opens. A subprocess that asyncio starts is not waited for.
    """
    return code.co_name in ("_find_and_load", "_make_subprocess_transport")

"""Counts synchronous I/O on a loop. An audit hook cannot be removed and slows the app, so this is opt-in."""

import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.stacks import Frame, describe_stack
from looptop_agent.transport.protocol import Message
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
_MAX_STACKS = 256  # between two reports


class SyncIoTracer:
    def __init__(self, heartbeats: Mapping[int, Heartbeat]) -> None:
        self._counts: dict[tuple[int, str, tuple[Frame, ...]], int] = {}

        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in _CALLS and (heartbeat := heartbeats.get(_thread.get_ident())):
                try:
                    self._count(heartbeat, event, args, sys._getframe(1))
                except Exception as error:
                    raise_if_from_app(error)

        sys.addaudithook(audit)

    def drain(self) -> Iterator[Message]:
        counts, self._counts = self._counts, {}
        for (loop, call, stack), count in list(counts.items()):
            yield {"type": "sync_io", "loop": loop, "call": call, "stack": stack, "count": count}

    def _count(self, heartbeat: Heartbeat, event: str, args: tuple[Any, ...], caller: FrameType) -> None:
        if event == "socket.connect" and args[0].gettimeout() == 0:
            return
        if event == "open" and isinstance(args[0], int):  # wraps a descriptor that is already open
            return
        frames = heartbeat.running_frames(caller)
        if any(_is_part_of_another_call(frame) for frame in frames):
            return
        key = heartbeat.id, _CALLS[event], tuple(describe_stack(frames))
        if key in self._counts or len(self._counts) < _MAX_STACKS:
            self._counts[key] = self._counts.get(key, 0) + 1


def _is_part_of_another_call(frame: FrameType) -> bool:
    """An import counts once, whatever it opens; asyncio's own subprocesses do not wait."""
    return frame.f_code.co_name in ("_find_and_load", "_make_subprocess_transport")

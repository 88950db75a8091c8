"""A process that was already running. looptop never ends it."""

import time
from pathlib import Path

import psutil

from looptop.errors import LooptopError
from looptop.monitor import Monitor
from looptop.sources import sockets
from looptop.subject import Subject

_HELLO_WAIT_S = 1


class Attached(Subject):
    waiting_hint = "Its agent has not answered yet: the process may be stopped, or one call may be holding the GIL."

    def __init__(self, monitor: Monitor, path: Path) -> None:
        self.label = "attached"
        self._monitor = monitor
        try:
            self._link = monitor.add(sockets.connect(path), str(path))
        finally:
            sockets.sweep()
        deadline = time.monotonic() + _HELLO_WAIT_S
        while self._link.hello is None and monitor.links and time.monotonic() < deadline:
            time.sleep(0.005)
        if self._link.hello is None and not monitor.links:
            hung_up = f"{path} hung up without a word. Check that it is a looptop agent, and has room for a reader."
            raise LooptopError(monitor.failure or hung_up)

    def ending(self) -> str | None:
        if self._monitor.links:
            return None
        if self._monitor.failure:
            return "Its agent could not be understood."
        return "Its agent hung up: the process ended, and only its parent knows the status."

    def exit_status(self) -> int:
        return 1 if self._monitor.failure else 0


def find_socket(pid: int) -> Path:
    try:
        if not sockets.is_alive(pid):
            raise psutil.NoSuchProcess(pid)
        path = sockets.socket_of(process := psutil.Process(pid))
    except psutil.NoSuchProcess:
        sockets.sweep()
        raise LooptopError(f"Cannot attach to {pid}: there is no such process. Check the PID.") from None
    except (psutil.AccessDenied, PermissionError):
        owner = process.username()
        raise LooptopError(
            f"Cannot attach to {pid}: it belongs to {owner}. Run looptop as that user, or with sudo."
        ) from None
    if path is None:
        raise LooptopError(
            f"Cannot attach to {pid}: it has no agent, or has run no event loop yet. "
            "Start it with looptop run, or call looptop_agent.start() in it."
        )
    return path

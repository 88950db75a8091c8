"""What only Linux's /proc and socket options tell. Elsewhere these answer None."""

import socket
import struct
import sys
from pathlib import Path


def peer_pid(connection: socket.socket) -> int | None:
    """The process at the other end, in our own PID namespace. The kernel's word, not the peer's."""
    if sys.platform != "linux":
        return None
    pid, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return int(pid)


def status_field(folder: Path, name: str) -> list[str] | None:
    try:
        lines = (folder / "status").read_text(errors="replace").splitlines()
    except OSError:
        return None
    return next((line.split()[1:] for line in lines if line.startswith(f"{name}:")), None)


def own_pid(pid: int) -> int:
    """The PID by which a process knows itself, which differs inside a container."""
    return int((status_field(Path(f"/proc/{pid}"), "NSpid") or [str(pid)])[-1])


def thread_folder(pid: int, own_tid: int) -> Path | None:
    """The /proc folder of the thread that its own process numbers `own_tid`."""
    tasks = Path(f"/proc/{pid}/task")
    try:
        candidates = [tasks / str(own_tid)] if own_pid(pid) == pid else list(tasks.iterdir())
    except OSError:
        return None
    return next((task for task in candidates if (status_field(task, "NSpid") or [])[-1:] == [str(own_tid)]), None)

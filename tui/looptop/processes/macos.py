"""system.System without /proc or namespaces: all that is known comes from psutil."""

import socket
from contextlib import suppress
from pathlib import Path

import psutil

PTRACE_REMEDY = "Use sudo"


def peer_pid(connection: socket.socket) -> int | None:
    return None


def is_peer(peer: int | None, claimed_pid: int) -> bool:
    return True


def own_pid(pid: int) -> int:
    return pid


def own_uid(pid: int, uid: int) -> int:
    return uid


def root_of(pid: int) -> Path:
    return Path("/")


def listens_on(pid: int, socket_name: str) -> bool:
    return True


def connection_counts(pids: list[int]) -> dict[int, int]:
    counts = {}
    for pid in pids:
        with suppress(psutil.Error, OSError):
            connections = psutil.Process(pid).net_connections("tcp")
            counts[pid] = sum(each.status == psutil.CONN_ESTABLISHED for each in connections)
    return counts


def start_time(pid: int) -> float:
    return psutil.Process(pid).create_time()

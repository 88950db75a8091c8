"""Reads a Python process's stacks from outside, for when the GIL is held and its agent cannot."""

import os
import shutil
import subprocess
import sysconfig

import msgspec

from looptop.model.events import OutsideStacks, OutsideThread
from looptop.processes.system import system
from looptop.sources.clock import now
from looptop.wire.comprehensions import function_names
from looptop.wire.messages import Frame

_TIMEOUT_S = 3
_MAX_FRAMES = 2000


class StacksUnavailableError(Exception):
    """Trying again will not help. The message gives the reason and the next step."""


class _Frame(msgspec.Struct):
    name: str
    filename: str
    line: int


class _Thread(msgspec.Struct):
    thread_id: int
    owns_gil: bool
    frames: list[_Frame]
    thread_name: str | None = None
    os_thread_id: int | None = None


def dump_stacks(source: int, pid: int) -> OutsideStacks | None:
    since, threads = now(), dump_threads(pid)
    return None if threads is None else OutsideStacks(source, since, now(), tuple(threads))


def dump_threads(pid: int) -> dict[OutsideThread, int | None] | None:
    """Each thread with the kernel's number for it, which Python keeps from 3.11 on.

    None if the stacks changed while they were read. The process is never paused.
    """
    beside_looptop = sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")
    program = shutil.which(
        os.environ.get("LOOPTOP_PY_SPY") or "py-spy", path=os.pathsep.join([*beside_looptop, *os.get_exec_path()])
    )
    if program is None:
        raise StacksUnavailableError("py-spy is not installed. Install it beside looptop")
    command = [program, "dump", "--json", "--nonblocking", "--full-filenames", "--pid", str(pid)]
    try:
        # In a session of its own, so that Ctrl+C in the terminal does not reach it.
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S, start_new_session=True
        )
        complaint = done.stderr.lower()
        if b"permission denied" in complaint or b"not permitted" in complaint or b"requires root" in complaint:
            raise StacksUnavailableError(f"py-spy is not permitted to read it. {system.PTRACE_REMEDY}")
        if b"unsupported version" in complaint:
            raise StacksUnavailableError("py-spy does not know this version of Python. Upgrade py-spy")
        threads = msgspec.json.decode(done.stdout, type=list[_Thread])
    except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError, UnicodeError):
        return None
    return {_convert(thread): thread.os_thread_id for thread in threads}


def _convert(thread: _Thread) -> OutsideThread:
    # The agent names a function without its class.
    frames = [Frame(f.filename, max(f.line, 1), f.name.rpartition(".")[2]) for f in thread.frames[:_MAX_FRAMES]]
    stack = tuple(Frame(f.file, f.line, name) for f, name in zip(frames, function_names(frames), strict=True))
    return OutsideThread(thread.thread_id, thread.thread_name or "a thread", thread.owns_gil, stack)

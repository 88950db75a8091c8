"""Makes a running Node.js load the agent, through its inspector."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from looptop.control.agent_files import agents_for
from looptop.errors import LooptopError
from looptop.sources.discovery import inspector_port

# libuv's uv_signal_t on 64-bit Linux, from its type on: UV_SIGNAL, an active flag, and SIGUSR1 as its number.
_SIGUSR1_WATCHER = re.compile(rb"\x10\0\0\0.{68}[\x04-\x07\x0c-\x0f]...\0{4}.{6}\0\0\x0a\0\0\0", re.DOTALL)
_READ_BYTES = 8 * 1024 * 1024
_OVERLAP_BYTES = 128


def has_own_sigusr1_handler(pid: int) -> bool:
    """It would run in place of Node's, and many such handlers exit. Only the heap tells the two apart."""
    with suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) .*\[heap\]$", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE):
            for at in range(int(start, 16), int(end, 16), _READ_BYTES - _OVERLAP_BYTES):
                memory.seek(at)
                if _SIGUSR1_WATCHER.search(memory.read(min(_READ_BYTES, int(end, 16) - at))):
                    return True
    return False


class InspectorVisit:
    """Runs in a process of its own, which closes the inspector again even if looptop has gone by then."""

    def __init__(self, process: psutil.Process) -> None:
        self._pid = process.pid
        arguments = process.pid, inspector_port(process), agents_for(process) / "node"
        self._visitor = subprocess.Popen(
            [sys.executable, "-P", "-m", "looptop.control.inject.inspector", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def is_done(self) -> bool:
        if self._visitor.poll() is None:
            return False
        complaint = self._visitor.communicate()[1].strip().rpartition("\n")[2]
        if self._visitor.returncode:
            raise LooptopError(f"Cannot attach to {self._pid}: {complaint}")
        return True

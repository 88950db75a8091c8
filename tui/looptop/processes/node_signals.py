"""Reads from a Node.js process's memory whether the app handles SIGUSR1 itself."""

import re
from contextlib import suppress
from pathlib import Path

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

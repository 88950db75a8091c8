"""Where the log goes: a file that is added to, a named pipe, or looptop's own stdout or stderr."""

import os
import select
from contextlib import suppress
from pathlib import Path

from looptop.errors import LooptopError, reason
from looptop.recording.format import starts_a_recording

# Under systemd these are sockets, which cannot be opened by name.
OWN_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}
_START_BYTES = 4096


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.expanduser(path))
        self._stream = OWN_STREAMS.get(str(path))
        self._is_mid_line = False
        try:
            self._fd = self._open() if self._stream is None else os.dup(self._stream)
        except OSError as error:
            raise LooptopError(f"Cannot write the log to {path}: {reason(error)}. Choose another path.") from None

    def write(self, line: bytes) -> None:
        """It waits for as long as a pipe is full."""
        if self._stream is None and not self._is_in_place():
            old, self._fd = self._fd, self._open()
            os.close(old)
        data = b"\n" + line if self._is_mid_line else line
        while data:
            try:
                data = data[os.write(self._fd, data) :]
                self._is_mid_line = bool(data)
            except BlockingIOError:  # the command shares the stream, and may have made it so
                (room := select.poll()).register(self._fd, select.POLLOUT)
                room.poll()

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._fd)

    def _open(self) -> int:
        self._is_mid_line = False
        if self.path.is_file() and self.path.stat().st_size and os.access(self.path, os.R_OK):
            with self.path.open("rb") as old:
                if starts_a_recording(old.read(_START_BYTES)):
                    raise OSError("it holds a recording")
                old.seek(-1, os.SEEK_END)
                self._is_mid_line = old.read() != b"\n"
        # Opened for both, a named pipe needs no reader yet, and outlasts one that restarts.
        return os.open(self.path, os.O_RDWR if self.path.is_fifo() else os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def _is_in_place(self) -> bool:
        """logrotate moves it away."""
        with suppress(OSError):
            return os.path.samestat(os.fstat(self._fd), self.path.stat())
        return False

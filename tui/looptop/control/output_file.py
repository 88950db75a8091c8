"""A command's output while the dashboard has the terminal. A file never blocks its writer, and outlives looptop."""

import codecs
import fcntl
import os
import tempfile
import threading
from contextlib import suppress

from looptop.errors import LooptopError, reason

MAX_BYTES = 16 * 1024 * 1024
_KEPT_BYTES = 2 * 1024 * 1024
_READ_BYTES = 128 * 1024
_CHECK_EVERY_S = 0.1
_SKIPPED = "\n[looptop: earlier output was skipped]\n"


class OutputFile:
    def __init__(self, keep: bool) -> None:
        try:
            self.fd, self.path = tempfile.mkstemp(prefix="looptop-output-", suffix=".log")
        except OSError as error:
            problem = f"Cannot make a file for the command's output: {reason(error)}."
            raise LooptopError(f"{problem} Set TMPDIR to a folder with room, or use --headless.") from None
        # Appending lets the file be cut back under the command.
        fcntl.fcntl(self.fd, fcntl.F_SETFL, fcntl.fcntl(self.fd, fcntl.F_GETFL) | os.O_APPEND)
        if not keep:
            os.unlink(self.path)
        self._position = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._capper = threading.Thread(target=self._keep_capped, name="looptop-output", daemon=True)
        self._capper.start()

    def read_new(self) -> str:
        with self._lock:
            start = max(self._position, os.fstat(self.fd).st_size - _READ_BYTES)
            skipped = _SKIPPED if start > self._position else ""
            data = os.pread(self.fd, _READ_BYTES, start)
            self._position = start + len(data)
        return skipped + self._decoder.decode(data)

    def read_end(self) -> str:
        start = max(os.fstat(self.fd).st_size - _READ_BYTES, 0)
        return os.pread(self.fd, _READ_BYTES, start).decode(errors="replace")

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._capper.join()
            self._cap()
            os.close(self.fd)

    def _keep_capped(self) -> None:
        while not self._closed.wait(_CHECK_EVERY_S):
            self._cap()

    def _cap(self) -> None:
        with self._lock, suppress(OSError):
            size = os.fstat(self.fd).st_size
            if size > MAX_BYTES:
                kept = _SKIPPED.encode() + os.pread(self.fd, _KEPT_BYTES, size - _KEPT_BYTES)
                os.ftruncate(self.fd, 0)
                os.write(self.fd, kept)
                self._position = max(self._position - size + len(kept), 0)

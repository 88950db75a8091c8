"""A socket that stays the agent's own. An app may close every descriptor, and then reuse the numbers.

It comes from `_socket`, because apps and test suites patch `socket`.
"""

import _socket
import errno
import fcntl
import itertools
import struct
from contextlib import suppress

from looptop_agent.app_errors import raise_if_from_app

# The numbers that an app gets first are left to it. From 64 on, Linux would pause the app to grow its table.
LOWEST_NUMBER = 48
# A non-blocking socket ignores its timeout, so that can hold a mark. Unlike fstat, reading it keeps the GIL.
_MARK = _socket.SOL_SOCKET, _socket.SO_RCVTIMEO
_TIMEVAL = struct.Struct("ll")
NO_SIGPIPE = getattr(_socket, "MSG_NOSIGNAL", 0)  # the app may have made SIGPIPE fatal again

_marks = itertools.count()


class OwnSocket:
    """Once its number is no longer its own, it raises OSError and never touches that number again."""

    def __init__(self, fileno: int | None = None) -> None:
        self._socket = made = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, fileno)
        with suppress(OSError):
            self._socket = _socket.socket(fileno=fcntl.fcntl(made, fcntl.F_DUPFD_CLOEXEC, LOWEST_NUMBER))
            made.close()
        self.fd = self._socket.fileno()
        self.was_taken = False  # closed by the app, not by us
        self._socket.setblocking(False)
        self._socket.setsockopt(*_MARK, _TIMEVAL.pack(1_000_003 + next(_marks) % 1_000_000, 0))
        self._mark = self._socket.getsockopt(*_MARK, _TIMEVAL.size)

    def is_lost(self) -> bool:
        try:
            if self._socket.getsockopt(*_MARK, _TIMEVAL.size) == self._mark:
                return False
        except OSError as error:
            raise_if_from_app(error)
        self.was_taken |= self._socket.detach() >= 0
        return True

    def checked(self) -> _socket.socket:
        """For one call, made at once."""
        if self.is_lost():
            raise OSError(errno.EBADF, "the app closed the agent's socket")
        return self._socket

    def close(self) -> None:
        with suppress(OSError):
            self.checked().close()

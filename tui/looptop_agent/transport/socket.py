"""A socket that stays the agent's own. An app may close every descriptor, and then reuse the numbers.

It comes from `_socket`, because apps and test suites patch `socket`.
"""

import _socket
import errno
import fcntl
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, repeat

from looptop_agent import libc
from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.atomic import calls

# The numbers that an app gets first are left to it. From 64 on, Linux would pause the app to grow its table.
LOWEST_NUMBER = 48
# A non-blocking socket ignores its timeout, so that can hold a mark. Unlike fstat, reading it keeps the GIL.
_MARK = _socket.SOL_SOCKET, _socket.SO_RCVTIMEO
FIRST_MARK_S = 1_000_003
_TIMEVAL = struct.Struct("ll")
_NO_SIGPIPE = getattr(_socket, "MSG_NOSIGNAL", 0)  # the app may have made SIGPIPE fatal again

_marks = count()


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
        self._socket.setsockopt(*_MARK, _TIMEVAL.pack(FIRST_MARK_S + next(_marks) % 1_000_000, 0))
        self._mark = self._socket.getsockopt(*_MARK, _TIMEVAL.size)
        self._open_for_notices: dict[bytes, int] = {}  # its number by its mark, while no line is half sent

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

    def send(self, data: bytes, counts: list[int]) -> None:
        """Adds the count of bytes sent to the list, where it is even if a signal handler raises as the call returns."""
        connection = self.checked()
        self._open_for_notices.clear()
        if libc.holding_gil is not None:
            counts.extend(filter((0).__lt__, map(libc.holding_gil.send, [self.fd], [data], [len(data)], [_NO_SIGPIPE])))
        if not counts:  # this one raises the reason
            counts.extend(map(connection.send, [data], [_NO_SIGPIPE]))
        if counts[0] == len(data):
            self._open_for_notices[self._mark] = self.fd

    def sender(self, lines: Iterator[bytes], length: int) -> Iterator[object]:
        """Each step sends one short line, whole or not at all. It runs no bytecode, and never raises."""
        if libc.holding_gil is None:
            return repeat(None)
        mark, size = libc.ctypes.create_string_buffer(_TIMEVAL.size), libc.ctypes.c_uint(_TIMEVAL.size)
        read_mark = calls(libc.holding_gil.getsockopt, self.fd, *_MARK, mark, libc.ctypes.byref(size))
        numbers = map(self._open_for_notices.get, calls(bytes, mark), repeat(-1))
        sends = map(libc.holding_gil.send, numbers, lines, repeat(length), repeat(_NO_SIGPIPE))
        return zip(read_mark, sends, strict=False)

    def close(self) -> None:
        self._open_for_notices.clear()
        with suppress(OSError):
            self.checked().close()

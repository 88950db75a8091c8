"""The socket that readers connect to. It comes back after it was deleted or closed, or could not be made."""

import _socket
import os
from contextlib import suppress

from looptop_agent.transport.folder import prepare_folder, socket_folder
from looptop_agent.transport.poller import Poller
from looptop_agent.transport.socket import OwnSocket

_ACCEPTS_AT_ONCE = 8


class Listener:
    def __init__(self, poller: Poller) -> None:
        self.fd: int | None = None  # None while it is not being polled
        self._poller = poller
        self._socket: OwnSocket | None = None
        self._path = ""

    def repair(self) -> None:
        self.forget_if_lost()
        with suppress(OSError):
            if self._socket is None or not os.path.lexists(self._path):
                self._listen()
        if self._socket is not None and self.fd is None:
            self.fd = self._socket.fd
            self._poller.watch(self.fd)

    def accept(self) -> list[OwnSocket]:
        accepted: list[OwnSocket] = []
        try:
            while self._socket is not None and len(accepted) < _ACCEPTS_AT_ONCE:
                accepted.append(OwnSocket(self._socket.checked()._accept()[0]))  # type: ignore[attr-defined]
        except BlockingIOError:
            pass
        except OSError:  # such as for want of descriptors: the caller still waits, so polling would spin
            self._rest()
        return accepted

    def forget_if_lost(self) -> None:
        if self._socket is not None and self._socket.is_lost():
            self.close(remove_file=False)

    def close(self, remove_file: bool) -> None:
        self._rest()
        if self._socket is not None:
            self._socket.close()
            self._socket = None
            if remove_file:
                with suppress(OSError):
                    os.unlink(self._path)

    def _rest(self) -> None:
        if self.fd is not None:
            self._poller.forget(self.fd)
            self.fd = None

    def _listen(self) -> None:
        if self._socket is not None:
            with suppress(OSError):
                self._socket.checked().shutdown(_socket.SHUT_RDWR)  # wakes a dormant agent's endless poll
        self.close(remove_file=False)
        self._path = self._path or os.path.join(socket_folder(), f"{os.getpid()}.sock")
        prepare_folder(os.path.dirname(self._path))
        with suppress(FileNotFoundError):
            os.unlink(self._path)
        made = OwnSocket()
        try:
            made.checked().bind(self._path)
            os.chmod(self._path, 0o600)
            made.checked().listen(128)
        except OSError:
            made.close()
            raise
        self._socket = made

"""The agent's sockets: the one it listens on, and one for each reader.

They come from `_socket`, because apps and test suites patch `socket`.
"""

import _socket
import os
import select
from collections.abc import Callable
from contextlib import suppress

from looptop_agent.folder import prepare_folder
from looptop_agent.outbox import Outbox
from looptop_agent.protocol import DEFAULT_THRESHOLD_MS, Message, encode
from looptop_agent.reader import Reader

_ACCEPTS_AT_ONCE = 8
_SHARE_OF_DESCRIPTORS = 4  # readers get one in four, so that the app never runs out because of them


class Server:
    """Called under the agent's lock."""

    def __init__(self, outbox: Outbox, hello: Callable[[], Message], on_command: Callable[[Message], None]) -> None:
        self.readers: dict[int, Reader] = {}
        self.poller = select.poll()  # a change made while it waits counts from its next wait
        self._outbox = outbox
        self._hello = hello
        self._on_command = on_command
        self._listener: _socket.socket | None = None
        self._path = ""

    def listen(self) -> None:
        path = os.path.join(prepare_folder(), f"{os.getpid()}.sock")
        with suppress(FileNotFoundError):
            os.unlink(path)
        listener = _new_socket()
        try:
            listener.bind(path)
            os.chmod(path, 0o600)
            listener.listen(128)
        except OSError:
            listener.close()
            raise
        self._listener, self._path = listener, path
        self.poller.register(listener, select.POLLIN)

    def dial(self, path: str, threshold_ms: float) -> None:
        connection = _new_socket()
        try:
            connection.connect(path)
        except OSError:
            connection.close()
            raise
        self._admit(connection, threshold_ms)

    def lowest_threshold_ms(self) -> float:
        wanted = (reader.threshold_ms for reader in self.readers.values() if reader.threshold_ms)
        return min(wanted, default=DEFAULT_THRESHOLD_MS)

    def handle(self, fd: int) -> None:
        if self._listener is not None and fd == self._listener.fileno():
            self._accept(self._listener)
        elif reader := self.readers.get(fd):
            try:
                for command in reader.receive():
                    self._obey(reader, command)
                self._send_to(fd, reader)
            except (OSError, ValueError):
                self._drop(fd)

    def send(self) -> None:
        for fd, reader in list(self.readers.items()):
            try:
                if not reader.full:
                    self._send_to(fd, reader)
            except OSError:
                self._drop(fd)

    def close(self, remove_socket: bool) -> None:
        for fd in list(self.readers):
            self._drop(fd)
        if self._listener is not None:
            with suppress(OSError):
                self._listener.close()
                if remove_socket:
                    os.unlink(self._path)
            self._listener = None

    def _send_to(self, fd: int, reader: Reader) -> None:
        was_full = reader.full
        reader.send()
        if reader.full != was_full:
            self.poller.modify(fd, select.POLLIN | (select.POLLOUT if reader.full else 0))

    def _obey(self, reader: Reader, command: Message) -> None:
        if command.get("type") != "threshold":
            self._on_command(command)
        elif isinstance(wanted := command.get("ms"), int | float) and 0 < wanted < 1e9:
            reader.threshold_ms = wanted

    def _accept(self, listener: _socket.socket) -> None:
        with suppress(OSError):
            for _ in range(_ACCEPTS_AT_ONCE):
                fd, _ = listener._accept()  # type: ignore[attr-defined]
                self._admit(_socket.socket(fileno=fd), None)

    def _admit(self, connection: _socket.socket, threshold_ms: float | None) -> None:
        if len(self.readers) * _SHARE_OF_DESCRIPTORS >= os.sysconf("SC_OPEN_MAX") > 0:
            connection.close()
            return
        self.readers[connection.fileno()] = Reader(connection, encode(self._hello()), self._outbox, threshold_ms)
        self.poller.register(connection, select.POLLIN)
        self.send()

    def _drop(self, fd: int) -> None:
        self.poller.unregister(fd)
        with suppress(OSError):
            self.readers.pop(fd).connection.close()


def _new_socket() -> _socket.socket:
    created = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    created.setblocking(False)
    return created

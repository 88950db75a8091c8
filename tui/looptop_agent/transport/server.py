"""The agent's sockets: the one it listens on, and one for each reader."""

import os
from collections.abc import Callable
from contextlib import suppress

from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.transport.detail import Detail, combine, read_detail
from looptop_agent.transport.listener import Listener
from looptop_agent.transport.outbox import Outbox
from looptop_agent.transport.protocol import DEFAULT_THRESHOLD_MS, Message, encode
from looptop_agent.transport.reader import Reader
from looptop_agent.transport.socket import OwnSocket
from looptop_agent.unpatched import select

_SHARE_OF_DESCRIPTORS = 4  # readers get one in four, so that the app never runs out because of them


class Server:
    """Called under the agent's lock."""

    def __init__(self, outbox: Outbox, hello: Callable[[], Message], on_command: Callable[[Message], None]) -> None:
        self.readers: dict[int, Reader] = {}
        self.poller = select.poll()  # a change made while it waits counts from its next wait
        self.listener = Listener(self.poller)
        self._outbox = outbox
        self._hello = hello
        self._on_command = on_command
        self._launcher: tuple[str, Reader] | None = None

    def dial(self, path: str, threshold_ms: float | None, detail: Detail, resumed: Reader | None = None) -> None:
        connection = OwnSocket()
        try:
            connection.checked().connect(path)
        except OSError:
            connection.close()
            raise
        reader = Reader(connection, encode(self._hello()), self._outbox, threshold_ms)
        reader.detail = detail
        if resumed is not None:
            reader.position = resumed.position  # or the launcher would count the same stalls twice
        self._launcher = path, reader
        self._admit(reader)

    def repair(self) -> None:
        """Make again what the app closed, or somebody deleted."""
        self._forget_lost()
        self.listener.repair()
        if self._launcher is not None and self._launcher[1].connection.was_taken:
            path, reader = self._launcher
            with suppress(OSError):
                self.dial(path, reader.threshold_ms, reader.detail, resumed=reader)

    def lowest_threshold_ms(self) -> float:
        wanted = (reader.threshold_ms for reader in self.readers.values() if reader.threshold_ms)
        return min(wanted, default=DEFAULT_THRESHOLD_MS)

    def detail(self) -> Detail:
        return combine(reader.detail for reader in list(self.readers.values()))

    def handle(self, fd: int) -> None:
        if fd == self.listener.fd:
            self._accept()
        elif reader := self.readers.get(fd):
            try:
                for command in reader.receive():
                    self._handle_command(reader, command)
                self._send_to(fd, reader)
            except (OSError, ValueError):
                self._drop(fd)

    def send(self) -> None:
        for fd, reader in list(self.readers.items()):
            try:
                if not reader.full:
                    self._send_to(fd, reader)
            except OSError as error:
                raise_if_from_app(error)  # a TimeoutError is an OSError
                self._drop(fd)

    def close(self, remove_socket: bool) -> None:
        for fd in list(self.readers):
            self._drop(fd)
        self.listener.close(remove_socket)

    def _send_to(self, fd: int, reader: Reader) -> None:
        was_full = reader.full
        reader.send()
        if reader.full != was_full:
            self.poller.modify(fd, select.POLLIN | (select.POLLOUT if reader.full else 0))

    def _handle_command(self, reader: Reader, command: Message) -> None:
        if command.get("type") == "detail":
            reader.detail = read_detail(command)
            self._outbox.put_bulk({"type": "detail", "level": self.detail().level})
        elif command.get("type") != "threshold":
            self._on_command(command)
        elif isinstance(wanted := command.get("ms"), int | float) and 0 < wanted < 1e9:
            reader.threshold_ms = wanted

    def _accept(self) -> None:
        self._forget_lost()
        for connection in self.listener.accept():
            if len(self.readers) * _SHARE_OF_DESCRIPTORS >= os.sysconf("SC_OPEN_MAX") > 0:
                connection.close()
            else:
                self._admit(Reader(connection, encode(self._hello()), self._outbox, None))

    def _admit(self, reader: Reader) -> None:
        self.readers[reader.connection.fd] = reader
        self.poller.register(reader.connection.fd, select.POLLIN)
        self.send()

    def _forget_lost(self) -> None:
        """Before a new socket is made, since it may get a lost one's number."""
        self.listener.forget_if_lost()
        for fd in [fd for fd, reader in self.readers.items() if reader.connection.is_lost()]:
            self._drop(fd)

    def _drop(self, fd: int) -> None:
        self.readers.pop(fd).connection.close()
        with suppress(KeyError):  # a fork may have caught the agent's thread half-way
            self.poller.unregister(fd)

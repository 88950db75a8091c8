"""One connection to a reader. Nothing here waits, and a reader who misbehaves is shown the door."""

import json

from looptop_agent.outbox import Outbox
from looptop_agent.own_socket import OwnSocket
from looptop_agent.protocol import Message, now

_SEND_BYTES = 64 * 1024
_INPUT_BYTES_A_SECOND = 8 * 1024


class Reader:
    """Its methods raise OSError or ValueError when the connection is of no more use."""

    def __init__(self, connection: OwnSocket, hello: bytes, outbox: Outbox, threshold_ms: float | None) -> None:
        self.connection = connection
        self.threshold_ms = threshold_ms
        self.full = False
        self._outbox = outbox
        introductions, self.place = outbox.start_for_latecomer()
        self._unsent = hello + introductions
        self._received = b""
        self._allowance = _INPUT_BYTES_A_SECOND
        self._allowance_ends = 0.0

    def send(self) -> None:
        self.full = False
        while self._unsent or self.place != self._outbox.end:
            if not self._unsent:
                self._unsent, self.place = self._outbox.read_from(self.place, _SEND_BYTES)
            try:
                self._unsent = self._unsent[self.connection.send(self._unsent) :]
            except BlockingIOError:
                self.full = True
                return

    def receive(self) -> list[Message]:
        try:
            data = self.connection.checked().recv(_INPUT_BYTES_A_SECOND)
        except BlockingIOError:
            return []
        if now() >= self._allowance_ends:
            self._allowance, self._allowance_ends = _INPUT_BYTES_A_SECOND, now() + 1000
        self._allowance -= len(data)
        *lines, self._received = (self._received + data).split(b"\n")
        if not data or self._allowance <= 0 or len(self._received) > _INPUT_BYTES_A_SECOND:
            raise ConnectionAbortedError
        try:
            commands = [json.loads(line) for line in lines if line.strip()]
        except RecursionError:
            raise ConnectionAbortedError from None
        return [command for command in commands if isinstance(command, dict)]

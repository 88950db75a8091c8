"""One connection to an agent."""

import socket
import sys
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from looptop.model.events import Connected, Event, Heard, Notice
from looptop.sources.clock import now
from looptop.sources.procfs import own_pid, peer_pid
from looptop.wire.framing import Decoder, Malformed, encode
from looptop.wire.messages import Beats, Command, Hello, Message

_READ_BYTES = 96 * 1024  # from 128 KB on, malloc would map new memory for every read
_SAME_CLOCK_MS = 60_000


class Link:
    def __init__(self, source: int, connection: socket.socket, name: str) -> None:
        connection.setblocking(False)
        self.source = source
        self.connection = connection
        self.name = name
        self.hello: Hello | None = None
        self.local_pid: int | None = None  # None where the agent's process is out of our sight
        self.heard_at = now()
        self.has_beats = False
        self.peer = peer_pid(connection)
        self._peer_own_pid = own_pid(self.peer) if self.peer else None
        self._decoder = Decoder()
        self._clock_offset = 0.0
        self._told_of_malformed = False

    def send(self, command: Command) -> None:
        with suppress(OSError):  # an agent that has gone is noticed when reading
            self.connection.send(encode(command))

    def read(self) -> Iterator[Event]:
        """What has arrived. Raises EOFError at the end, and ProtocolError for a peer that is no agent."""
        try:
            data = self.connection.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            raise EOFError from None
        if not data:
            raise EOFError
        self.heard_at = at = now()
        for message in self._decoder.feed(data):
            if isinstance(message, Hello):
                yield self._greet(message, at)
            elif not isinstance(message, Malformed):
                self.has_beats |= isinstance(message, Beats)
                yield Heard(self.source, at, self._on_our_clock(message))
            elif not self._told_of_malformed:
                self._told_of_malformed = True
                advice = "It was skipped; check that the agent and looptop are of the same release."
                yield Notice(f"{self.name} sent a malformed message ({message.reason}). {advice}")

    def _greet(self, hello: Hello, at: float) -> Connected:
        self.hello = hello
        # Through a forwarded socket the peer is the forwarder, whose CPU and stacks say nothing of the agent's.
        if sys.platform != "linux" or self._peer_own_pid == hello.pid:
            self.local_pid = self.peer = self.peer or hello.pid
        if not -1 <= at - hello.at <= (_SAME_CLOCK_MS if self.local_pid else 100):
            self._clock_offset = at - hello.at
        pid = self.local_pid or hello.pid
        self.name = f"Process {pid}"
        return Connected(self.source, at, pid, hello)

    def _on_our_clock(self, message: Message) -> Message:
        if not self._clock_offset:
            return message
        names = [name for name in ("at", "since") if hasattr(message, name)]
        # The agent's machine may have been up for longer than ours, and no time is negative.
        times = {name: max(getattr(message, name) + self._clock_offset, 0.0) for name in names}
        return replace(message, **times)

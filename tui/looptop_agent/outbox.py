"""Turns what the agent observes into lines, and keeps the recent ones.

All readers share this one history and each holds only its place in it, so a slow reader costs no memory.
"""

from collections import deque
from itertools import islice
from typing import NamedTuple

from looptop_agent.protocol import Message, encode, now

# Loop, the time of the previous beat and of this one, idle time between them, whether the loop goes on.
Beat = tuple[int, float, float, float | None, bool]

_HISTORY_BYTES = 512 * 1024
_CHUNK_OVERHEAD_BYTES = 160
_LATECOMER_MS = 60_000
_MAX_PENDING = 20_000
_MAX_LOOPS = 512


class Place(NamedTuple):
    """How many chunks, and how many messages, come before this point."""

    chunks: int
    messages: int


class _Chunk(NamedTuple):
    at: float
    messages_before: int
    data: bytes


class Outbox:
    """`put` is for any thread at any time. The rest is called under the agent's lock."""

    def __init__(self) -> None:
        self._pending: deque[Beat | Message] = deque(maxlen=_MAX_PENDING)
        self.put = self._pending.append
        self._chunks: deque[_Chunk] = deque()
        self._bytes = 0
        self._loops: dict[int, Message] = {}
        self.end = Place(0, 0)

    def seal(self) -> None:
        """Move what is pending into the history."""
        messages = self._drain()
        if not messages:
            return
        chunk = _Chunk(now(), self.end.messages, b"".join(map(encode, messages)))
        self._chunks.append(chunk)
        self.end = Place(self.end.chunks + 1, self.end.messages + len(messages))
        self._bytes += len(chunk.data) + _CHUNK_OVERHEAD_BYTES
        while self._bytes > _HISTORY_BYTES and len(self._chunks) > 1:
            self._bytes -= len(self._chunks.popleft().data) + _CHUNK_OVERHEAD_BYTES

    def start_for_latecomer(self) -> tuple[bytes, Place]:
        oldest = now() - _LATECOMER_MS
        recent = [chunk for chunk in self._chunks if chunk.at >= oldest]
        messages = recent[0].messages_before if recent else self.end.messages
        return self._introduce_loops(), Place(self.end.chunks - len(recent), messages)

    def read_from(self, place: Place, limit: int) -> tuple[bytes, Place]:
        """About `limit` bytes of whole lines, and the place after them."""
        behind = self.end.chunks - place.chunks
        if behind > len(self._chunks):
            place_left = Place(self.end.chunks - len(self._chunks), self._chunks[0].messages_before)
            notice = encode({"type": "dropped", "count": place_left.messages - place.messages})
            return notice + self._introduce_loops(), place_left
        data = bytearray()
        for taken, chunk in enumerate(reversed(list(islice(reversed(self._chunks), behind)))):
            if len(data) >= limit:
                return bytes(data), Place(place.chunks + taken, chunk.messages_before)
            data += chunk.data
        return bytes(data), self.end

    def _introduce_loops(self) -> bytes:
        return b"".join(map(encode, self._loops.values()))

    def _drain(self) -> list[Message]:
        messages: list[Message] = []
        open_batches: dict[int, Message] = {}
        for _ in range(len(self._pending)):
            item = self._pending.popleft()
            if isinstance(item, dict):
                open_batches.pop(item.get("loop", 0), None)  # a loop's messages stay in order
                if item["type"] != "loop" or self._learn_loop(item):
                    messages.append(item)
                continue
            loop, since, at, idle, running = item
            since, at = round(since, 2), round(at, 2)
            batch = open_batches.get(loop)
            if batch is None:
                batch = open_batches[loop] = {"type": "beats", "loop": loop, "since": since, "beats": []}
                messages.append(batch)
            if at > since:
                batch["beats"].append((round(at - since, 2), None if idle is None else round(idle, 2)))
            if not running:
                open_batches.pop(loop)["running"] = False
        return messages

    def _learn_loop(self, description: Message) -> bool:
        """Whether this is news. Successive loops on a thread are one loop, which began with the first."""
        known = self._loops.pop(description["loop"], None)
        if known is not None:
            description["since"] = known["since"]
        self._loops[description["loop"]] = description
        if len(self._loops) > _MAX_LOOPS:
            del self._loops[next(iter(self._loops))]
        return description != known

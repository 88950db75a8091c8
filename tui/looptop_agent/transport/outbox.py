"""Turns what the agent observes into lines, and keeps the recent ones.

All readers share this one history and each holds only its position in it, so a slow reader costs no memory.
"""

from collections import deque
from itertools import islice
from typing import NamedTuple

from looptop_agent.transport.protocol import Clocks, Message, encode, now

# The loop, its clocks at the previous beat and at this one, and whether it goes on.
Beat = tuple[int, Clocks, Clocks, bool]

_HISTORY_BYTES = 512 * 1024
_CHUNK_OVERHEAD_BYTES = 160
_NEW_READER_MS = 60_000
_MAX_PENDING = 20_000
_MAX_LOOPS = 512
_BULK_BYTES = 2 * 1024 * 1024
_MAX_PENDING_BULK = 64


class Position(NamedTuple):
    """How many chunks, and how many messages, come before this point."""

    chunks: int
    messages: int


class _Chunk(NamedTuple):
    at: float
    messages_before: int
    data: bytes


class Outbox:
    """`put` is for any thread at any time. The rest is called under the server's lock."""

    def __init__(self) -> None:
        self._pending: deque[Beat | Message] = deque(maxlen=_MAX_PENDING)
        self.put = self._pending.append
        self._chunks: deque[_Chunk] = deque()
        self._bytes = 0
        self._loops: dict[int, Message] = {}
        self._unavailable: dict[int, dict[str, Message]] = {}  # by loop and reason, for readers that come later
        self.end = Position(0, 0)
        # Profiles and censuses have room of their own, so they never push stalls out of the history.
        self._pending_bulk: deque[bytes] = deque(maxlen=_MAX_PENDING_BULK)
        self._bulk: deque[bytes] = deque()
        self._bulk_bytes = 0
        self.bulk_end = 0

    def put_bulk(self, message: Message) -> None:
        """For any thread. Only the present readers get it, after the rest. One that falls behind misses some."""
        self._pending_bulk.append(encode(message))

    def known_loops(self) -> list[int]:
        """For any thread. The ids of those that readers have been told of, the latest last."""
        return list(self._loops)

    def read_bulk(self, taken: int) -> tuple[bytes, int]:
        """Returns the next bulk line for a reader that has had `taken` of them, and that reader's new count."""
        behind = min(self.bulk_end - taken, len(self._bulk))
        return self._bulk[-behind] if behind else b"", self.bulk_end - max(behind - 1, 0)

    def seal(self) -> None:
        """Move what is pending into the history."""
        while self._pending_bulk:
            self._bulk.append(line := self._pending_bulk.popleft())
            self._bulk_bytes, self.bulk_end = self._bulk_bytes + len(line), self.bulk_end + 1
        while self._bulk_bytes > _BULK_BYTES:
            self._bulk_bytes -= len(self._bulk.popleft())
        messages = self._drain()
        if not messages:
            return
        chunk = _Chunk(now(), self.end.messages, b"".join(messages))
        self._chunks.append(chunk)
        self.end = Position(self.end.chunks + 1, self.end.messages + len(messages))
        self._bytes += len(chunk.data) + _CHUNK_OVERHEAD_BYTES
        while self._bytes > _HISTORY_BYTES and len(self._chunks) > 1:
            self._bytes -= len(self._chunks.popleft().data) + _CHUNK_OVERHEAD_BYTES

    def forget(self) -> None:
        self._pending.clear()
        self._chunks.clear()
        self._loops.clear()
        self._unavailable.clear()
        self._bulk.clear()
        self._bytes = self._bulk_bytes = 0

    def start_for_new_reader(self) -> tuple[bytes, Position]:
        oldest = now() - _NEW_READER_MS
        recent = [chunk for chunk in self._chunks if chunk.at >= oldest]
        messages = recent[0].messages_before if recent else self.end.messages
        return self._introduce_loops(), Position(self.end.chunks - len(recent), messages)

    def read_from(self, position: Position, limit: int) -> tuple[bytes, Position]:
        """About `limit` bytes of whole lines, and the position after them."""
        behind = self.end.chunks - position.chunks
        if behind == 1:
            return self._chunks[-1].data, self.end
        if behind > len(self._chunks):
            oldest = Position(self.end.chunks - len(self._chunks), self._chunks[0].messages_before)
            notice = encode({"type": "dropped", "count": oldest.messages - position.messages})
            return notice + self._introduce_loops(), oldest
        data = bytearray()
        for taken, chunk in enumerate(reversed(list(islice(reversed(self._chunks), behind)))):
            if len(data) >= limit:
                return bytes(data), Position(position.chunks + taken, chunk.messages_before)
            data += chunk.data
        return bytes(data), self.end

    def _introduce_loops(self) -> bytes:
        unavailable = (message for reasons in self._unavailable.values() for message in reasons.values())
        return b"".join(map(encode, (*self._loops.values(), *unavailable)))

    def _drain(self) -> list[bytes]:
        lines: list[bytes] = []
        batches: dict[int, list[Beat]] = {}
        for _ in range(len(self._pending)):
            item = self._pending.popleft()
            if isinstance(item, tuple):
                batches.setdefault(item[0], []).append(item)
                if not item[3]:
                    lines.append(_encode_beats(batches.pop(item[0])))
                continue
            if earlier := batches.pop(item.get("loop", 0), None):  # a loop's messages stay in order
                lines.append(_encode_beats(earlier))
            if item["type"] == "unavailable" and item["loop"] in self._loops:
                self._unavailable.setdefault(item["loop"], {})[item["reason"]] = item
            if item["type"] != "loop" or self._learn_loop(item):
                lines.append(encode(item))
        return lines + [_encode_beats(batch) for batch in batches.values()]

    def _learn_loop(self, description: Message) -> bool:
        """Returns True if readers need to be told of it.

        Successive loops on a thread count as one, which began with the first.
        """
        known = self._loops.pop(description["loop"], None)
        if known is not None:
            description |= {name: known[name] for name in ("since", "adopted") if name in known}
        self._loops[description["loop"]] = description
        if len(self._loops) > _MAX_LOOPS:
            del self._loops[oldest := next(iter(self._loops))]
            self._unavailable.pop(oldest, None)
        return description != known


def _encode_beats(batch: list[Beat]) -> bytes:
    """Encodes without json, which costs several times as much. Beats are nearly all that an agent ever sends."""
    rows = [
        b"[%.2f,null]" % (at - since)
        if idle is None or idle_before is None
        else b"[%.2f,%.2f]" % (at - since, (idle - idle_before) / 1e6)
        for _, (since, _, _, _, idle_before), (at, _, _, _, idle), _ in batch
        if at > since
    ]
    about = batch[0][0], batch[0][1].at, b",".join(rows), b"" if batch[-1][3] else b',"running":false'
    return b'{"type":"beats","loop":%d,"since":%.2f,"beats":[%b]%b}\n' % about

"""The latest part of a recording, kept in memory until somebody asks for it."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from looptop.model.events import Connected, Disconnected, Event, Heard, Notice, SourceRead
from looptop.recording.format import Header, whole_member
from looptop.wire.messages import Loop

MAX_BYTES = 8 * 2**20

_MAX_LASTING = 1024  # for each process


class _Part(NamedTuple):
    data: bytes
    until: float
    lasting: list[Event]


class RecordingBuffer:
    def __init__(self, header: Header, max_bytes: int = MAX_BYTES) -> None:
        self._header = header
        self._room = max_bytes
        self._parts: deque[_Part] = deque()
        self._open = bytearray()
        self._lasting: list[Event] = []
        # Of what has been dropped, the events without which the rest cannot be understood.
        self._introductions: dict[int, dict[object, Event]] = {}
        self._shortened = False

    def add(self, data: bytes, events: list[Event]) -> None:
        self._open += data
        self._lasting += filter(_lasts, events)

    def end_member(self, ending: bytes, at: float) -> None:
        self._parts.append(_Part(bytes(self._open + ending), at, self._lasting))
        self._open, self._lasting = bytearray(), []
        self._room -= len(self._parts[-1].data)
        while self._room < 0:
            dropped = self._parts.popleft()
            self._room += len(dropped.data)
            self._header, self._shortened = replace(self._header, start=dropped.until), True
            for event in dropped.lasting:
                self._remember(event)

    def contents(self) -> Iterator[bytes]:
        """The last member is left open."""
        opening = [event for events in self._introductions.values() for event in events.values()]
        if self._shortened:
            opening.append(Notice("This recording was saved from memory, which no longer held the start of the run."))
        yield whole_member([self._header, *opening])
        yield from (part.data for part in self._parts)
        yield bytes(self._open)

    def _remember(self, event: Event) -> None:
        match event:
            case Connected():
                self._introductions[event.source] = {"hello": event}
            case Disconnected():
                self._introductions.pop(event.source, None)
            case Heard(message=Loop(loop=loop)):
                self._introduce(event.source, loop, event)
            case SourceRead(excerpt=excerpt):
                self._introduce(event.source, (excerpt.file, excerpt.line), event)

    def _introduce(self, source: int, key: object, event: Event) -> None:
        known = self._introductions.get(source)
        if known is not None and (key in known or len(known) < _MAX_LASTING):
            known[key] = event


def _lasts(event: Event) -> bool:
    if isinstance(event, Heard):
        return isinstance(event.message, Loop)
    return isinstance(event, Connected | Disconnected | SourceRead)

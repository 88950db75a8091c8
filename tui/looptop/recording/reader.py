"""Reads a recording a block at a time. It may come from anyone, so it is only ever parsed as typed, bounded JSON."""

import copy
import os
import stat
import zlib
from pathlib import Path
from typing import Self, get_args

import msgspec

from looptop.errors import LooptopError, reason
from looptop.model.events import Event
from looptop.recording.format import FORMAT, GZIP, MAGIC, MAX_EXPANSION, MAX_LINE_BYTES, Header
from looptop.wire.messages import Message

_READ_BYTES = 16 * 1024
_BLOCK_BYTES = 64 * 1024
_FREE_BYTES = 2 * MAX_LINE_BYTES
_UNREADABLE = (msgspec.DecodeError, RecursionError, UnicodeError)
_FOREIGN = "it is not a looptop recording. Make one with --record FILE"

_KNOWN_EVENTS = {kind.__struct_config__.tag for kind in get_args(Event)}
_KNOWN_MESSAGES = {kind.__struct_config__.tag for kind in get_args(Message)}


class _Kind(msgspec.Struct):
    type: str


class _Envelope(msgspec.Struct):
    event: str
    message: _Kind | None = None


class _Version(msgspec.Struct):
    looptop_recording: int


_events = msgspec.json.Decoder(Event)


class Recording:
    """Only what the file held when it was opened is read, since it may still be growing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._fd = os.open(os.path.expanduser(path), os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise self.refusal(f"{reason(error)}. Check the path") from None
        try:
            self.size = self._check_kind()
            self._start = Cursor(self)
            self.header = self._read_header(self._start.first_line())
            # Damage is found at the speed of gzip, before any time is spent on the events.
            checker = self.start()
            while checker.next_lines() is not None:
                pass
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self._fd)

    def start(self) -> "Cursor":
        return self._start.copy()

    def refusal(self, problem: str) -> LooptopError:
        return LooptopError(f"Cannot read {self.path}: {problem}.")

    def read(self, offset: int) -> bytes:
        try:
            return os.pread(self._fd, min(_READ_BYTES, self.size - offset), offset)
        except OSError as error:
            raise self.refusal(f"{reason(error)}. Copy it to another disk, and try again") from None

    def _check_kind(self) -> int:
        found = os.fstat(self._fd)
        if not stat.S_ISREG(found.st_mode):
            raise self.refusal("it is not a plain file. Name a recording that --record wrote")
        if not found.st_size:
            raise self.refusal("it is empty. Make a recording with --record FILE")
        self.size = found.st_size
        if not self.read(0).startswith(MAGIC):
            raise self.refusal(_FOREIGN)
        return found.st_size

    def _read_header(self, line: bytes) -> Header:
        try:
            # The version comes first: a newer header need not have today's fields.
            if (version := msgspec.json.decode(line, type=_Version).looptop_recording) > FORMAT:
                raise self.refusal(f"its format is {version}, newer than this looptop's {FORMAT}. Upgrade looptop")
            return msgspec.json.decode(line, type=Header)
        except _UNREADABLE:
            raise self.refusal(_FOREIGN) from None


class Cursor:
    """A place in a recording."""

    def __init__(self, recording: Recording) -> None:
        self.offset = 0
        self._recording = recording
        self._inflater = zlib.decompressobj(GZIP)
        self._intact = 0  # up to the last checksum that held
        self._expanded = 0
        self._partial = b""

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._inflater = self._inflater.copy()
        return twin

    def first_line(self) -> bytes:
        line, _, rest = (self.next_lines() or b"").partition(b"\n")
        self._partial = rest + self._partial
        return line

    def next_events(self) -> list[Event] | None:
        """None at the end of the file. A last line that was cut is left out."""
        if (lines := self.next_lines()) is None:
            return None
        try:
            return _events.decode_lines(lines)
        except _UNREADABLE:
            return [event for line in lines.split(b"\n") if line.strip() and (event := self._read_or_skip(line))]

    def next_lines(self) -> bytes | None:
        while not (end := self._partial.rfind(b"\n") + 1):
            if len(self._partial) > MAX_LINE_BYTES:
                raise self._recording.refusal("a line in it expands past the limit of 8 MB. looptop writes none such")
            if (more := self._inflate()) is None:
                return None
            self._partial += more
        lines, self._partial = self._partial[:end], self._partial[end:]
        return lines

    def damage(self) -> LooptopError:
        return self._recording.refusal("it is damaged, since it holds an event that makes no sense. Copy it again")

    def _inflate(self) -> bytes | None:
        if self._inflater.eof:
            self._inflater, self._intact = zlib.decompressobj(GZIP), self.offset
        data = self._recording.read(self.offset)
        try:
            text = self._inflater.decompress(data, _BLOCK_BYTES)
        except zlib.error:
            rescue = f", or keep the sound part with head -c {self._intact}" if self._intact else ""
            raise self._recording.refusal(f"it is damaged. Copy it again{rescue}") from None
        left = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
        self.offset += len(data) - len(left)
        self._expanded += len(text)
        if self._expanded > _FREE_BYTES + MAX_EXPANSION * self.offset:
            limit = f"{MAX_EXPANSION} times its size"
            raise self._recording.refusal(f"it expands past the limit of {limit}. looptop writes none such")
        return text if text or data else None

    def _read_or_skip(self, line: bytes) -> Event | None:
        """A later release may add kinds of events and messages without changing the format."""
        try:
            kind = msgspec.json.decode(line, type=_Envelope)
            if kind.event not in _KNOWN_EVENTS or (kind.message and kind.message.type not in _KNOWN_MESSAGES):
                return None
            event: Event = _events.decode(line)
        except _UNREADABLE:
            raise self.damage() from None
        return event

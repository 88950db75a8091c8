"""The earlier events without which a later part of a recording cannot be understood."""

from typing import TypeVar

from looptop.model.events import Connected, Disconnected, Event, Heard, SourceRead, ThreadReading
from looptop.wire.messages import Beats, Dozed, Dropped, Loop, Sample, Unavailable

_MAX_OF_A_KIND = 512  # for each process

_Kept = TypeVar("_Kept", bound=Event)


class _Process:
    def __init__(self, connected: Connected) -> None:
        self.connected = connected
        self.loops: dict[object, Event] = {}
        self.excerpts: dict[object, Event] = {}
        # Each stall's last sample with a stack, which later samples refer to.
        self.open_stalls: dict[object, Heard] = {}
        # When each running loop last had a heartbeat. While the GIL is held, nothing else says that it is late.
        self.last_beats: dict[object, Heard] = {}
        # The kernel's readings of its thread since that heartbeat, added up. They tell the cause of such a stall.
        self.readings: dict[object, ThreadReading] = {}

    def note_beat(self, event: Heard, loop: int, at: float, quiet: float) -> None:
        _keep(self.last_beats, loop, Heard(event.source, event.at, Beats(loop, at, (), quiet=quiet)))
        self.readings.pop(loop, None)

    def note_reading(self, reading: ThreadReading) -> None:
        old = self.readings.get(reading.loop)
        _keep(self.readings, reading.loop, old.joined_with(reading) if old else reading)

    def events(self) -> list[Event]:
        latest = sorted([*self.last_beats.values(), *self.open_stalls.values()], key=lambda event: event.at)
        readings = [reading for loop, reading in self.readings.items() if loop in self.last_beats]
        return [self.connected, *self.loops.values(), *self.excerpts.values(), *latest, *readings]


class Introductions:
    def __init__(self) -> None:
        self._processes: dict[int, _Process] = {}

    @staticmethod
    def matters(event: Event) -> bool:
        if isinstance(event, Heard):
            return isinstance(event.message, Loop | Unavailable)
        return isinstance(event, Connected | Disconnected | SourceRead)

    def add(self, event: Event) -> None:
        if isinstance(event, Connected):
            self._processes[event.source] = _Process(event)
        elif isinstance(event, Disconnected):
            self._processes.pop(event.source, None)
        elif isinstance(event, Heard | SourceRead | ThreadReading) and (process := self._processes.get(event.source)):
            match event:
                case ThreadReading():
                    process.note_reading(event)
                case SourceRead(excerpt=excerpt):
                    _keep(process.excerpts, excerpt.position, event)
                case Heard(message=Beats(loop=loop) as beats):
                    process.open_stalls.pop(loop, None)
                    process.last_beats.pop(loop, None)
                    if beats.running:
                        process.note_beat(event, loop, beats.since + sum(gap for gap, _ in beats.beats), beats.quiet)
                case Heard(message=Dozed(loop=loop, at=at, quiet=quiet)):
                    process.note_beat(event, loop, at, quiet)
                case Heard(message=Dropped()):  # a lost message may have said that a loop stopped
                    process.last_beats.clear()
                case Heard(message=Sample(loop=loop, stack=stack)) if stack is not None:
                    _keep(process.open_stalls, loop, event)
                case Heard(message=Loop(loop=loop)):
                    _keep(process.loops, loop, event, replaces=False)
                case Heard(message=Unavailable(loop=loop, feature=feature, reason=reason, failed=True)):
                    _keep(process.loops, (loop, feature, reason), event, replaces=False)
                case Heard(message=Unavailable(loop=loop, feature=feature)):
                    _keep(process.loops, (loop, feature), event, replaces=False)

    def events(self) -> list[Event]:
        return [event for each in self._processes.values() for event in each.events()]


def _keep(known: dict[object, _Kept], key: object, event: _Kept, replaces: bool = True) -> None:
    """Stores an event. Over the limit, the oldest is dropped if `replaces` is set, and otherwise the new one."""
    known[key] = event
    if len(known) > _MAX_OF_A_KIND:
        del known[next(iter(known)) if replaces else key]

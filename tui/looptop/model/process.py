"""One watched process, as its agent tells of it."""

from collections.abc import Callable

from looptop.model.code import Code
from looptop.model.events import Connected, ProcessReading
from looptop.model.loop import LoopModel
from looptop.model.settings import Settings
from looptop.wire import messages as wire

_MAX_FORGOTTEN = 1024


class Process:
    def __init__(self, connected: Connected, settings: Settings, name_loop: Callable[[int, int], str]) -> None:
        self.source = connected.source
        self.pid = connected.pid
        self.hello = connected.hello
        self.settings = settings
        self.code = Code(connected.hello, settings.app_roots)
        self.loops: dict[int, LoopModel] = {}
        self.heard_at = connected.at
        self.reading: ProcessReading | None = None
        self.collecting_since: float | None = None
        self.events_dropped = 0
        self.ended = False
        self._name_loop = name_loop
        self._forgotten: dict[int, wire.Loop] = {}

    def greet(self, hello: wire.Hello) -> None:
        """The agent takes over from what looptop saw of it from outside."""
        self.hello = hello
        self.code.learn_roots(hello)

    def hear(self, message: wire.Message, at: float) -> None:
        self.heard_at = at
        match message:
            case wire.Loop() if message.loop in self.loops:
                self.loops[message.loop].description = message
            case wire.Loop():
                self.loops[message.loop] = LoopModel(self._name_loop(self.pid, message.loop), message, self)
            case wire.Collecting():
                self.collecting_since = None if message.done else message.at
            case wire.Dropped():
                self.events_dropped += message.count
                self._lose_track()
            case wire.Hello():
                pass
            case _:
                if description := self._forgotten.pop(message.loop, None):
                    self.hear(description, at)
                if loop := self.loops.get(message.loop):
                    _tell_loop(loop, message)

    def forget(self, loop: LoopModel) -> None:
        """Its thread may run a loop again, and the agent does not introduce it twice."""
        self._forgotten[loop.description.loop] = self.loops.pop(loop.description.loop).description
        if len(self._forgotten) > _MAX_FORGOTTEN:
            del self._forgotten[next(iter(self._forgotten))]

    def _lose_track(self) -> None:
        """Messages were lost, and one of them may have said that a loop stopped. The next beat tells."""
        self.collecting_since = None
        for loop in self.loops.values():
            loop.running = False
            loop.trail.glimpses.clear()

    def end(self, at: float) -> None:
        for loop in self.loops.values():
            loop.end(at)
        self.ended = True


def _tell_loop(loop: LoopModel, message: wire.Message) -> None:
    match message:
        case wire.Beats():
            loop.add_beats(message)
        case wire.Sample():
            loop.add_sample(message)
        case wire.Collected():
            loop.trail.collections.append(message)
        case wire.Counters():
            loop.add_counters(message)
        case wire.SyncIo():
            loop.add_sync_io(message)
        case wire.RunStarted():
            loop.runs.start(message.scenario, message.at, message.parameters)
        case wire.RunEnded():
            loop.runs.end(message)

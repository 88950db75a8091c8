"""Where a busy loop's time goes. docs/profile.md explains the samplers."""

from collections import deque

from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.profile.loop import LoopProfile
from looptop_agent.probes.profile.thread_sampler import ThreadSampler
from looptop_agent.probes.profile.window import Window, describe_window
from looptop_agent.transport.detail import Detail
from looptop_agent.transport.outbox import Outbox
from looptop_agent.unpatched import _thread

_SHOWN_BY = {"profile", "routes"}  # the screens that need it
_MAX_UNSENT = 64


class Profiler:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._always = self._stopped = False
        self._loops: dict[Heartbeat, LoopProfile] = {}
        self._ended: deque[Window] = deque(maxlen=_MAX_UNSENT)
        self._sending = _thread.RLock()
        self._sampler = ThreadSampler(lambda: self._loops.copy().values())

    def configure(self, detail: Detail) -> None:
        self._always = detail.level == "full" or not _SHOWN_BY.isdisjoint(detail.wanted)
        for profile in self._loops.copy().values():
            profile.always = self._always

    def poll(self, heartbeats: list[Heartbeat], at: float) -> float:
        self._loops = {each: self._loops.get(each) or self._begin(each) for each in heartbeats}
        for profile in self._loops.copy().values():
            if self._stopped:  # on another thread, meanwhile
                profile.stop()
            elif profile.heartbeat.dozed_since and profile.window and profile.window.count_samples():
                profile.flush()  # no beat will come to end its window
            elif profile.needs_thread(at):
                self._sampler.start()
        self._send()
        return float("inf")

    def on_stall(self, heartbeat: Heartbeat, since: float, at: float) -> None:
        """A stall is busy time like any other."""

    def flush(self) -> None:
        for heartbeat, profile in self._loops.copy().items():
            profile.flush()
            if heartbeat.removed:
                self._loops.pop(heartbeat, None)
        self._send()

    def stop(self) -> None:
        self._stopped = True
        self._sampler.stop()
        for profile in self._loops.copy().values():
            profile.stop()

    def _begin(self, heartbeat: Heartbeat) -> LoopProfile:
        return LoopProfile(heartbeat, self._always, self._ended.append, self._sampler, self._outbox.put_bulk)

    def _send(self) -> None:
        with self._sending:  # so that a flush at exit waits for what the agent's thread has begun
            while self._ended:
                self._outbox.put_bulk(describe_window(self._ended.popleft()))


def create(outbox: Outbox) -> Profiler:
    return Profiler(outbox)

"""The timer on one loop. It runs 100 times a second with cold CPU caches, so it makes as few calls as it can."""

import asyncio
import sys
import threading
from collections.abc import Callable
from contextvars import Context
from types import FrameType
from typing import Any, Protocol

from looptop_agent.loops.uvloop import idle_ns_reader, is_uvloop
from looptop_agent.probes.gc import GcClock
from looptop_agent.probes.stacks import describe_frame, loop_base, outwards
from looptop_agent.transport.outbox import Outbox
from looptop_agent.transport.protocol import HEARTBEAT_MS, MAX_TEXT, Clocks, Message, monotonic
from looptop_agent.unpatched import _thread, time

INTERVAL_S = HEARTBEAT_MS / 1000

_new_tuple = tuple.__new__  # skips a named tuple's constructor, which is written in Python


class _Watchdog(Protocol):
    late_gap_ms: float

    def end_series(self, heartbeat: "Heartbeat", before: Clocks, clocks: Clocks, /) -> None: ...


class Host(Protocol):
    """What a heartbeat reports to."""

    outbox: Outbox
    gc_clock: GcClock
    housekeeping_due: float

    @property
    def watchdog(self) -> _Watchdog: ...

    def housekeep(self, heartbeat: "Heartbeat", before: Clocks, /) -> None:
        """Called by the first beat after `housekeeping_due`."""


def keeps_real_time(loop: asyncio.AbstractEventLoop) -> bool:
    """Test loops with a made-up clock jump to their next timer, so a heartbeat would change what they do."""
    # Not through the loop's __dict__: once that has been asked for, CPython is slower at all its attributes.
    clock = loop.time
    if getattr(clock, "__self__", None) is not loop:
        return False
    return is_uvloop(loop) or getattr(clock, "__func__", None) is asyncio.BaseEventLoop.time


def _current_greenlet() -> Any:
    getcurrent = getattr(sys.modules.get("greenlet"), "getcurrent", None)
    return getcurrent() if getcurrent else None


class Heartbeat:
    """Made, run and stopped on the loop's own thread."""

    def __init__(self, agent: Host, loop: asyncio.AbstractEventLoop, caller: FrameType | None) -> None:
        self.loop = loop
        self.id = _thread.get_native_id()
        self.ident = _thread.get_ident()
        self.base = loop_base(caller)
        self.greenlet = _current_greenlet()
        self._agent = agent
        self._put = agent.outbox.put
        self._readers = monotonic, time.thread_time, time.process_time, self._measure_idle(), agent.gc_clock
        self._context = Context()  # so that the timer keeps none of the app's context variables alive
        self._timer: asyncio.TimerHandle | None = self._first_timer()
        self.removed = False
        wall, cpu, process_cpu, idle_ns, gc_clock = self._readers
        self.clocks = Clocks(wall() * 1000, cpu(), process_cpu(), gc_clock.total_ms, idle_ns())
        self._put(self._describe())
        self._put((self.id, self.clocks, self.clocks, True))

    def _first_timer(self) -> asyncio.TimerHandle:
        return self.loop.call_later(INTERVAL_S, self._tick, context=self._context)

    def _describe(self) -> Message:
        return {
            "type": "loop",
            "loop": self.id,
            "ident": self.ident,
            "thread": threading.current_thread().name[:MAX_TEXT],
            "runtime": "uvloop" if is_uvloop(self.loop) else "asyncio",
            "base": describe_frame(self.base) if self.base else None,
            "depth": sum(1 for _ in outwards(self.base)),
            "since": round(self.clocks.at, 2),
        }

    def stop(self) -> None:
        """Take a last beat, so that a stall at the very end is not lost."""
        self.remove()
        if not self.loop.is_closed():
            self._beat(running=False)
        self.base = self.greenlet = None  # the frame would keep its callers' objects until the next collection

    def _measure_idle(self) -> Callable[[], float | None]:
        return idle_ns_reader(self.loop) if is_uvloop(self.loop) else lambda: None

    def remove(self) -> None:
        self.removed = True
        if self._timer is not None:
            self._timer.cancel()

    def _tick(self) -> None:
        self._timer = self.loop.call_later(INTERVAL_S, self._tick, context=self._context)
        self._beat()

    def _beat(self, running: bool = True) -> None:
        try:
            agent, before = self._agent, self.clocks
            wall, cpu, process_cpu, idle_ns, gc_clock = self._readers
            at = wall() * 1000
            self.clocks = clocks = _new_tuple(Clocks, (at, cpu(), process_cpu(), gc_clock.total_ms, idle_ns()))
            if at - before[0] >= agent.watchdog.late_gap_ms:
                agent.watchdog.end_series(self, before, clocks)
            self._put((self.id, before, clocks, running))
            if at > agent.housekeeping_due and running:
                agent.housekeep(self, before)
            if self.greenlet is None and "greenlet" in sys.modules:
                self.greenlet = _current_greenlet()
        except Exception:
            pass

"""The timer on one loop. All of this runs on the loop's thread, so it is kept short."""

import asyncio
import sys
import threading
import time
from contextvars import Context
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from looptop_agent.idle import idle_clock, is_uvloop
from looptop_agent.protocol import HEARTBEAT_MS, MAX_TEXT, Message, now
from looptop_agent.stacks import describe_frame, loop_base, outwards

if TYPE_CHECKING:
    from looptop_agent.agent import Agent


class Mark(NamedTuple):
    """The clocks at one moment. It is replaced whole, so another thread never reads half of one."""

    at: float
    cpu_s: float
    process_cpu_s: float
    gc_ms: float


def keeps_real_time(loop: asyncio.AbstractEventLoop) -> bool:
    """Test loops with a made-up clock jump to their next timer, so a heartbeat would change what they do."""
    if "time" in getattr(loop, "__dict__", ()):
        return False
    return is_uvloop(loop) or type(loop).time is asyncio.BaseEventLoop.time


def _current_greenlet() -> Any:
    getcurrent = getattr(sys.modules.get("greenlet"), "getcurrent", None)
    return getcurrent() if getcurrent else None


class Heartbeat:
    def __init__(self, agent: "Agent", loop: asyncio.AbstractEventLoop, caller: FrameType | None) -> None:
        self.loop = loop
        self.id = threading.get_native_id()
        self.ident = threading.get_ident()
        self.base = loop_base(caller)
        self.greenlet = _current_greenlet()
        self._agent = agent
        self._context = Context()  # so that the timer keeps none of the app's context variables alive
        self._idle = idle_clock(loop)
        self._idle_ms = self._idle.read_ms()
        self._timer = loop.call_later(HEARTBEAT_MS / 1000, self._tick, context=self._context)
        self.mark = self._read_clocks()

    def describe(self) -> Message:
        return {
            "type": "loop",
            "loop": self.id,
            "ident": self.ident,
            "thread": threading.current_thread().name[:MAX_TEXT],
            "runtime": "uvloop" if is_uvloop(self.loop) else "asyncio",
            "base": describe_frame(self.base) if self.base else None,
            "depth": sum(1 for _ in outwards(self.base)),
        }

    def stop(self) -> None:
        """Take a last beat, so that a stall at the very end is not lost."""
        self._timer.cancel()
        self._beat(running=False)
        self._idle.remove()

    def _tick(self) -> None:
        agent = self._agent
        try:
            if agent.disowned:  # this is a forked child, and it goes on with its parent's loop
                self._idle.remove()
                agent.adopt(self.loop)
                return
            self._timer = self.loop.call_later(HEARTBEAT_MS / 1000, self._tick, context=self._context)
            self._beat(running=True)
            agent.flush_if_overdue(self.mark.at)
            if self.greenlet is None:
                self.greenlet = _current_greenlet()
        except Exception:
            pass

    def _beat(self, running: bool) -> None:
        before, idle_before = self.mark, self._idle_ms
        self.mark = mark = self._read_clocks()
        self._idle_ms = idle = self._idle.read_ms()
        agent = self._agent
        if mark.at - before.at - HEARTBEAT_MS >= agent.watchdog.sample_from_ms:
            agent.watchdog.close_trail(self, before, mark)
        waited = None if idle is None or idle_before is None else idle - idle_before
        agent.outbox.put((self.id, before.at, mark.at, waited, running))

    def _read_clocks(self) -> Mark:
        return Mark(now(), time.thread_time(), time.process_time(), self._agent.gc_clock.total_ms)

"""The heartbeat for uvloop.

uvloop's wait for I/O cannot be wrapped. So a dozing loop sets a profile hook, which notices that it has woken at the
first call of any Python function.
"""

import _socket
import gc
import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from looptop_agent.atomic import has_gil
from looptop_agent.loops import libuv
from looptop_agent.loops.doze import DozingHeartbeat
from looptop_agent.loops.heartbeat import INTERVAL_S, Heartbeat
from looptop_agent.probes.stacks import Line
from looptop_agent.transport.protocol import Clocks, now


class PlainUvloopHeartbeat(Heartbeat):
    """A heartbeat for uvloop that is only a timer, and never dozes."""

    runtime = "uvloop"

    def read_turns(self) -> tuple[int, int] | None:
        return libuv.read_turns(self.loop)

    def _measure_idle(self) -> Callable[[], float | None]:
        return libuv.idle_ns_reader(self.loop)

    def _can_read_clocks(self) -> bool:
        return not self.loop.is_closed()


class UvloopHeartbeat(PlainUvloopHeartbeat, DozingHeartbeat):
    _revived: Clocks | None = None

    def may_be_waiting(self, stack: list[Line]) -> bool:
        return not stack

    def wakeup_sockets(self) -> list[Any]:
        """uvloop keeps them in C fields, which can only be reached through gc.get_referents."""
        return [each for each in reversed(gc.get_referents(self.loop)) if issubclass(type(each), _socket.socket)]

    def revive(self) -> None:
        """An exception from the app's signal handler may have interrupted a tick before it scheduled the next one."""
        if self._revived is not self.clocks:
            self._revived = self.clocks
            self.call_soon(partial(self._tick_if_still_at, self.clocks))

    def _tick_if_still_at(self, clocks: Clocks) -> None:
        if self.clocks is clocks and not self.removed:
            self._timer.cancel()
            self._tick()

    def _tick(self) -> None:
        self._timer = self.loop.call_later(INTERVAL_S, self._tick, context=self._context)
        self._beat()
        if self._host.may_doze:
            self._doze()

    def _doze(self) -> bool:
        if sys.getprofile() is not None or not has_gil() or (seconds := self._fall_asleep(now())) is None:
            return False
        self._timer.cancel()
        self._timer = self.loop.call_later(seconds, self._end_sleep, context=self._context)
        sys.setprofile(self._on_profile_event)
        return True

    def _on_profile_event(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "call":
            sys.setprofile(None)
            self._end_sleep()

    def _end_sleep(self) -> None:
        if not self.asleep or self.removed:
            return
        self._timer.cancel()
        self._timer = self.loop.call_later(INTERVAL_S, self._tick, context=self._context)
        self._wake()
        # Try to doze again after two iterations of the loop, by when any task that this wake-up resumed has run.
        doze_on = partial(self.loop.call_soon, self._doze_on, context=self._context)
        self.loop.call_soon(doze_on, context=self._context)

    def _doze_on(self) -> None:
        if not self.removed and not self.asleep and self.dozed_since and not self._doze():
            self._tick_if_still_at(self.clocks)

"""The heartbeat on asyncio's own loop, which also times the loop's waits.

While the loop has work, the heartbeat is an ordinary timer and queues like any other. While it has none, a whole
turn for each beat would double the agent's cost, so the beats are taken inside the wait.
"""

import asyncio
import selectors
from collections.abc import Callable
from types import FrameType
from typing import Any

from looptop_agent.loops.heartbeat import INTERVAL_S, Heartbeat, Host
from looptop_agent.transport.protocol import monotonic


def begin_heartbeat(host: Host, loop: Any, caller: FrameType | None) -> Heartbeat:
    usual_turn = getattr(type(loop), "_run_once", None) is asyncio.BaseEventLoop._run_once  # type: ignore[attr-defined]
    has_selector = usual_turn and isinstance(getattr(loop, "_selector", None), selectors.BaseSelector)
    return (SelectorHeartbeat if has_selector else Heartbeat)(host, loop, caller)


class SelectorHeartbeat(Heartbeat):
    _idle_s = 0.0

    def _measure_idle(self) -> Callable[[], float]:
        self._selector = selector = self.loop._selector  # type: ignore[attr-defined]
        self._wait = wait = selector.select
        self._shadowed = None if getattr(wait, "__func__", None) is type(selector).select else wait
        plain_epoll = type(selector).__name__ == "EpollSelector" and self._shadowed is None
        # epoll reports an event until it is handled, so it can be looked at without the selector's own work.
        self._peek: Callable[[float, int], Any] | None = selector._selector.poll if plain_epoll else None
        clock = monotonic

        def select(timeout: float | None = None) -> Any:
            if self._timer is None and not self.removed:
                return self._wait_and_beat(timeout, clock)
            if timeout == 0:  # the loop has work, and only looks
                return wait(timeout)
            began = clock()
            events = wait(timeout)
            self._idle_s += clock() - began
            return events

        selector.select = self._wrapper = select
        return lambda: self._idle_s * 1e9

    def _first_timer(self) -> asyncio.TimerHandle:
        """By the real clock, as all later ones are. Under freezegun the loop's own would never get there."""
        return self.loop.call_at(monotonic() + INTERVAL_S, self._tick, context=self._context)

    def _tick(self) -> None:
        self._timer = None  # the next wait sets it again
        self._beat()

    def _wait_and_beat(self, timeout: float | None, clock: Callable[[], float]) -> Any:
        began = clock()
        deadline = float("inf") if timeout is None else began + timeout
        due, peek, events = self.clocks[0] / 1000 + INTERVAL_S, None, []
        while not self.removed:
            left_s = max(min(due, deadline) - began, 0)
            if peek is None:
                events = self._wait(left_s)
            elif peek(left_s, 1):
                events = self._wait(0)
            ended = clock()
            if left_s:
                self._idle_s += ended - began
            if events or ended >= deadline:
                self._timer = self.loop.call_at(due, self._tick, context=self._context)
                break
            if ended >= due:
                self._beat()
                due, peek = self.clocks[0] / 1000 + INTERVAL_S, self._peek
            began = clock()
        return events

    def remove(self) -> None:
        super().remove()
        if self._selector.select is self._wrapper:
            del self._selector.select
            if self._shadowed is not None:
                self._selector.select = self._shadowed

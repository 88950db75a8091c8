"""Takes a census of each loop's waiting tasks, on the agent's thread, in slices too short to delay the loop."""

import sys
from collections.abc import Iterator

from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.tasks import AsyncioTasks
from looptop_agent.probes.waits.census import Census
from looptop_agent.probes.waits.chain import forget_classes
from looptop_agent.probes.waits.origins import Origins
from looptop_agent.probes.waits.register import Register
from looptop_agent.transport.detail import Detail
from looptop_agent.transport.outbox import Outbox
from looptop_agent.transport.protocol import now
from looptop_agent.unpatched import time

_PERIOD_MS = 1000
_AWAIT_LOOP_MS = 100  # after an attach, a loop is adopted at its next turn
_SLICE_MS = 0.8
_REST_MS = 1  # between slices, without the GIL
# The share of a core that a census may take grows with the tasks, from the first to the second of these.
_LEAST_SHARE, _MOST_SHARE = 0.0035, 0.013
_LEAST_SHARE_TASKS = 1000
_FIRST_PAUSES, _FIRST_PAUSE_MS = 2, 10_000  # the first passes describe every task, which later ones need not
_BLOCKED_MS = 1500  # without a beat. Tasks then wait for the loop, whatever they seem to wait for.
_NO_GIL = "this Python has no GIL, without which its tasks cannot be read safely. Run it with PYTHON_GIL=1."


class WaitsProbe:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._origins = Origins()
        self._registers: dict[Heartbeat, Register] = {}
        self._pass: Iterator[None] | None = None
        self._passes = self._tasks = 0
        self._due = self._began = self._cost_ms = 0.0
        self._stopped = False

    def configure(self, detail: Detail) -> None:
        pass

    def poll(self, heartbeats: list[Heartbeat], at: float) -> float:
        if self._pass is None:
            if not heartbeats:
                self._registers = {}
                return at + (_PERIOD_MS if self._passes else _AWAIT_LOOP_MS)
            if at < self._due:
                return self._due
            self._pass, self._began, self._cost_ms = self._take_all(heartbeats), at, 0
            self._due = at + _PERIOD_MS
        began_s, end = time.thread_time(), now() + _SLICE_MS
        steps, self._pass = self._pass, None
        for _ in steps:
            if now() >= end:
                self._pass = steps
                break
        self._cost_ms += (time.thread_time() - began_s) * 1000
        if self._pass is not None:
            return now() + _REST_MS
        self._passes += 1
        share = min(_LEAST_SHARE * max(self._tasks / _LEAST_SHARE_TASKS, 1), _MOST_SHARE)
        period = max(self._cost_ms / share, _PERIOD_MS)
        if self._passes <= _FIRST_PAUSES:
            period = min(period, max(self._cost_ms * 10, _PERIOD_MS), _FIRST_PAUSE_MS)
        self._due = self._began + period
        return self._due

    def on_stall(self, heartbeat: Heartbeat, since: float, at: float) -> None:
        pass

    def flush(self) -> None:
        pass  # a loop that is ending has cancelled its tasks, and the last census says more

    def stop(self) -> None:
        self._stopped = True
        self._origins.want(frozenset())

    def _take_all(self, heartbeats: list[Heartbeat]) -> Iterator[None]:
        known, self._registers, self._tasks = self._registers, {}, 0
        growing: set[int] = set()
        for heartbeat in heartbeats:
            at = now()
            about = {"loop": heartbeat.id}
            register = self._registers[heartbeat] = known.get(heartbeat) or Register(AsyncioTasks(heartbeat.loop), at)
            if not getattr(sys, "_is_gil_enabled", lambda: True)():
                if heartbeat not in known:
                    self._outbox.put(about | {"type": "unavailable", "feature": "waits", "reason": _NO_GIL})
            elif at - heartbeat.clocks.at < _BLOCKED_MS:
                census = Census(register, at)
                facts = yield from census.take(self._origins)
                self._outbox.put_bulk(about | {"type": "waits", "at": round(at, 2)} | facts)
                self._tasks += census.size
                growing |= census.growing
        forget_classes()
        self._origins.want(frozenset(growing), frozenset(id(heartbeat.base) for heartbeat in heartbeats))
        if self._stopped:  # by another thread, meanwhile
            self.stop()


def create(outbox: Outbox) -> WaitsProbe:
    return WaitsProbe(outbox)

"""Takes a census of each loop's waiting tasks, on the agent's thread, in slices too short to delay the loop."""

from collections.abc import Iterator

from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.schedule import next_report
from looptop_agent.probes.stacks import has_gil
from looptop_agent.probes.tasks import tasks_of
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
_FIRST_PASSES, _FIRST_SHARE = 2, 0.1  # the first passes describe every task, which later ones need not
_BLOCKED_MS = 1500  # without a beat. Tasks then wait for the loop, whatever they seem to wait for.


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
        if self._passes <= _FIRST_PASSES:
            share = _FIRST_SHARE
        has_locks = any(register.locks for register in self._registers.values())
        dozing = not has_locks and all(heartbeat.dozed_since for heartbeat in heartbeats)
        self._due = max(self._began + self._cost_ms / share, next_report(self._began, dozing))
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
            register = self._registers[heartbeat] = known.get(heartbeat) or Register(tasks_of(heartbeat), at)
            if reason := _why_unavailable(heartbeat):
                if heartbeat not in known:
                    self._outbox.put(about | {"type": "unavailable", "feature": "waits", "reason": reason})
            elif heartbeat.asleep or at - heartbeat.clocks.at < _BLOCKED_MS:
                census = Census(register, at)
                facts = yield from census.take(self._origins)
                self._outbox.put_bulk(about | {"type": "waits", "at": round(at, 2)} | facts)
                self._tasks += census.size
                growing |= census.growing
        forget_classes()
        self._origins.want(frozenset(growing), frozenset(id(heartbeat.base) for heartbeat in heartbeats))
        if self._stopped:  # by another thread, meanwhile
            self.stop()


def _why_unavailable(heartbeat: Heartbeat) -> str | None:
    if heartbeat.runtime == "gevent":
        return "gevent keeps no list of its greenlets. Call gevent.util.print_run_info() in the app to see them."
    if not has_gil():
        return "this Python has no GIL, without which its tasks cannot be read safely. Run it with PYTHON_GIL=1."
    return None


def create(outbox: Outbox) -> WaitsProbe:
    return WaitsProbe(outbox)

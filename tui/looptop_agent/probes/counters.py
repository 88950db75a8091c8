"""What lag does not show: pools and tasks. Read from the agent's thread, and never changed."""

import sys
from contextlib import suppress

from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.pools import Pool, Pools
from looptop_agent.probes.stacks import Frame, current_frames, describe_stack, outwards
from looptop_agent.transport.protocol import MAX_TEXT, Message
from looptop_agent.unpatched import time

_REPORT_MS = 1000
_TASK_COST_SHARE = 0.002  # counting walks every task, so many tasks are counted less often
_MAX_POOLS = _MAX_STACKS = 8  # the protocol's limits
_STACK_FRAMES = 32


class Counters:
    def __init__(self, heartbeat: Heartbeat) -> None:
        self.queued_since: dict[str, float] = {}  # by pool
        self._heartbeat = heartbeat
        self._pools = Pools(heartbeat)
        self._report_due = 0.0
        self._tasks: int | None = None
        self._tasks_due = 0.0

    def read(self, at: float) -> Message | None:
        """Looks at the queues on each call. Reports every second, and while work is waiting."""
        pools = self._pools.read()
        had_queue = bool(self.queued_since)
        self.queued_since = {pool.name: self.queued_since.get(pool.name, at) for pool in pools if pool.queued}
        if at < self._report_due and not had_queue:
            return None
        self._report_due = at + _REPORT_MS
        pools.sort(key=lambda pool: (self.queued_since.get(pool.name, float("inf")), -pool.queued, -(pool.busy or 0)))
        return {"tasks": self._count_tasks(at), "pools": [self._describe(pool, at) for pool in pools[:_MAX_POOLS]]}

    def _describe(self, pool: Pool, at: float) -> Message:
        waiting = round(at - self.queued_since.get(pool.name, at), 2)
        described = {"name": pool.name[:MAX_TEXT], "kind": pool.kind, "busy": pool.busy, "size": pool.size}
        return described | {"queued": pool.queued, "waiting": waiting, "running": _running(pool) if waiting else []}

    def _count_tasks(self, at: float) -> int | None:
        if self._heartbeat.runtime == "trio":
            return len(self._heartbeat.loop.tasks)
        if self._heartbeat.runtime != "gevent" and at >= self._tasks_due:
            began_s = time.thread_time()
            with suppress(RuntimeError):  # the set of tasks kept changing
                self._tasks = len(sys.modules["asyncio"].all_tasks(self._heartbeat.loop))
            self._tasks_due = at + (time.thread_time() - began_s) * 1000 / _TASK_COST_SHARE
        return self._tasks


def _running(pool: Pool) -> list[list[Frame]]:
    frames = current_frames()
    stacks = (describe_stack(list(outwards(frames.get(ident)))) for ident in pool.threads[:_MAX_STACKS])
    return [stack[:_STACK_FRAMES] for stack in stacks if stack]

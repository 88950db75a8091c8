"""Samples a loop's stack while its heartbeat is late, and at no other time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import filterfalse, islice
from operator import attrgetter
from types import FrameType

from looptop_agent.atomic import read_at_once
from looptop_agent.gc_guard import guard
from looptop_agent.loops.heartbeat import Heartbeat, Stall
from looptop_agent.loops.tasks import TaskRef
from looptop_agent.probes.running import running_request
from looptop_agent.probes.stacks import Frame, Line, can_read_other_threads, describe_stack, in_asyncio, innermost_frame
from looptop_agent.probes.threads import ActiveThreads, BusiestThread, describe_thread, thread_cpu_s
from looptop_agent.transport.protocol import DEFAULT_THRESHOLD_MS, HEARTBEAT_MS, Clocks, Message, now
from looptop_agent.unpatched import time

_FASTEST_MS = 5.0
_SLOWEST_MS = 50.0
_COST_SHARE = 0.02  # sampling takes at most this share of a long stall
_REPEAT_STACK_MS = 1000  # an unchanged stack is sent again this often, for a reader that connects in mid-stall
# If the process used CPU for less than this share of a stall, it does not matter which thread used it.
_NEGLIGIBLE_CPU_SHARE = 0.1


class _Series:
    """The samples of one late heartbeat."""

    def __init__(self, clocks: Clocks, due: float) -> None:
        self.clocks = self.latest = clocks
        self.due = due
        self.announced = False
        self.agent_cpu_s = time.thread_time()
        self.stack: list[Frame] | None = None
        self.stack_sent_at = 0.0
        self.requests: Counter[int | None] = Counter()  # samples, by the id of the request that was running
        self._callbacks = 0
        self._identity: object = None

    def count_callback(self, identity: object) -> int:
        """A number that stays the same for as long as samples fall in the same callback."""
        if identity is None or identity is not self._identity:
            self._callbacks += 1
        self._identity = identity
        return self._callbacks

    def culprit(self) -> int | None:
        """The id of the request that was running in over half of the samples."""
        requests = self.requests.copy()
        return next((request for request, count in requests.items() if count * 2 > requests.total()), None)


def _mark_callback(heartbeat: Heartbeat, stack: list[Line]) -> object:
    """Returns an object that identifies the callback now running, so that samples of one call can be grouped.

    The frame's id would not do, since the next call's frame may have the same address. Holding on to the frame would
    delay the app's finalizers. So the frame is marked with a trace function that does nothing, and that is returned.
    """
    depth = next((index for index in reversed(range(len(stack))) if not in_asyncio(stack[index][0])), None)
    if depth is None:  # a callback written in C has no frame, so use asyncio's `Handle._run`
        depth = next((index for index, (code, _, _) in enumerate(stack) if code.co_name == "_run"), None)
    if depth is None:
        return None

    def outermost() -> Iterator[FrameType]:
        return islice(heartbeat.running_frames(innermost_frame(heartbeat.ident)), depth, depth + 1)

    trace_of = attrgetter("f_trace")
    marking = map(setattr, filterfalse(trace_of, outermost()), ["f_trace"], [lambda *_: None])
    _, marks = read_at_once(marking, map(trace_of, outermost()))
    return marks[0] if marks else None


def _describe_work(heartbeat: Heartbeat, series: _Series, reference: TaskRef | None, looked_at: float) -> Message:
    task = guard.borrow(reference()) if reference else None
    request = running_request(heartbeat, reference, looked_at)
    series.requests[None if request is None else id(request)] += 1
    names = {"task": None if task is None else heartbeat.tasks.name(task), "route": request and request.route()}
    return {field: name for field, name in names.items() if name}


class Watchdog:
    def __init__(self, put: Callable[[Message], None], gc_ms: Callable[[], float]) -> None:
        self.busiest = BusiestThread()
        self.active = ActiveThreads()
        self._put = put
        self._gc_ms = gc_ms
        self._series: dict[int, _Series] = {}
        self.set_threshold(DEFAULT_THRESHOLD_MS)

    @property
    def is_sampling(self) -> bool:
        return bool(self._series)

    def set_threshold(self, threshold_ms: float) -> None:
        self._threshold_ms = threshold_ms
        # Sampling starts before the threshold. Otherwise a stall that only just reaches it would have no sample.
        self.late_gap_ms = HEARTBEAT_MS + min(max(threshold_ms / 2, _FASTEST_MS), 100.0)

    def check(self, heartbeats: Iterable[Heartbeat], at: float) -> tuple[float, bool]:
        """Takes the samples that are due. Returns when the next is due, and whether a stall began or ended."""
        by_loop, news = {}, False
        next_due = at + self.late_gap_ms  # in case a new loop starts right now
        if not can_read_other_threads():  # looptop will notice the agent's silence, and read the stack from outside
            return next_due, news
        for heartbeat in heartbeats:
            clocks, series = heartbeat.clocks, self._series.get(heartbeat.id)
            if series is not None and series.clocks is not clocks:
                news, series = news or series.announced, None
            due = series.due if series else clocks[0] + self.late_gap_ms
            if heartbeat.asleep or heartbeat.clocks is not clocks:
                continue
            if at >= due and not heartbeat.has_vanished():
                heartbeat.end_doze()
                series = series or _Series(clocks, due)
                self._sample(heartbeat, series)
                due = series.due
                if not series.announced and series.latest.at - clocks.at - HEARTBEAT_MS >= self._threshold_ms:
                    series.announced = news = True
            if series:
                by_loop[heartbeat.id] = series
            if due < next_due:
                next_due = due
        self._series = by_loop
        return next_due, news

    def end_series(self, heartbeat: Heartbeat, before: Clocks, clocks: Clocks) -> None:
        """Sends the last sample of a late beat, from the loop's thread as that beat fires.

        There may be no earlier sample, if the watchdog never got the GIL.
        """
        series = self._series.get(heartbeat.id)
        if series is None or series.clocks is not before:
            series = _Series(before, before.at + self.late_gap_ms)
        self._put(self._facts(heartbeat, series, clocks, has_cpu=True) | {"final": True})
        if clocks.at - before.at - HEARTBEAT_MS >= self._threshold_ms:
            heartbeat.jobs.on_stall(Stall(before.at, clocks.at, series.culprit()))

    def _sample(self, heartbeat: Heartbeat, series: _Series) -> None:
        began_s = time.thread_time()
        looked_at = now()
        lines, task = heartbeat.look()
        stack, doing = describe_stack(lines), _describe_work(heartbeat, series, task, looked_at)
        callback = series.count_callback(task if "task" in doing else _mark_callback(heartbeat, lines))
        clocks, holder = Clocks(now(), 0.0, time.process_time(), self._gc_ms()), None
        if (cpu_s := thread_cpu_s(heartbeat.id)) is None:
            cpu_s, holder = self._infer_cpu_s(heartbeat, series, clocks, heartbeat.may_be_waiting(lines))
        clocks = clocks._replace(cpu_s=cpu_s or 0.0)
        sample = self._facts(heartbeat, series, clocks, has_cpu=cpu_s is not None) | doing | {"callback": callback}
        if holder:
            sample["holder"] = holder
        if stack != series.stack or clocks.at - series.stack_sent_at >= _REPEAT_STACK_MS:
            sample["stack"] = series.stack = stack
            series.stack_sent_at = clocks.at
        if heartbeat.clocks is series.clocks:  # otherwise the loop moved on meanwhile
            self._put(sample)
            if not lines:
                with suppress(RuntimeError):  # the loop has closed
                    heartbeat.revive()
        period = min(max((clocks.at - series.clocks.at) / 12, _FASTEST_MS), _SLOWEST_MS)
        series.latest = clocks
        # An expensive sample is followed by a longer pause. That pause is capped, since too few samples would name no
        # line.
        longest_rest = max(clocks.at - series.clocks.at, _SLOWEST_MS)
        series.due = clocks.at + max(period, min((time.thread_time() - began_s) * 1000 / _COST_SHARE, longest_rest))

    def _infer_cpu_s(
        self, heartbeat: Heartbeat, series: _Series, clocks: Clocks, waiting: bool
    ) -> tuple[float | None, Message | None]:
        """Estimates the loop's CPU time from the process's, on a system with no clock for each thread.

        Returns that time, or None if several threads could have used the CPU, and the thread that holds the GIL, if
        known.
        """
        start = series.clocks
        used_s = max(clocks.process_cpu_s - start.process_cpu_s - (time.thread_time() - series.agent_cpu_s), 0)
        if used_s * 1000 < (clocks.at - start.at) * _NEGLIGIBLE_CPU_SHARE:
            return start.cpu_s + used_s, None
        others = self.active.find(besides=heartbeat.id)
        if not others:
            return start.cpu_s + used_s, None
        if waiting:
            return start.cpu_s, describe_thread(others[0]) if len(others) == 1 else None
        return None, None

    def _facts(self, heartbeat: Heartbeat, series: _Series, clocks: Clocks, has_cpu: bool) -> Message:
        start, latest = series.clocks, series.latest
        facts: Message = {
            "type": "sample",
            "loop": heartbeat.id,
            "since": round(start.at, 2),
            "at": round(clocks.at, 2),
            "late": round(max(clocks.at - series.due, 0), 2),
            "gc": round(max(clocks.gc_ms - start.gc_ms, 0), 2),
        }
        if has_cpu:
            cpu_s = max(clocks.cpu_s - start.cpu_s, 0)
            facts["cpu"] = round(cpu_s * 1000, 2)
            facts["others_cpu"] = round(max(clocks.process_cpu_s - start.process_cpu_s - cpu_s, 0) * 1000, 2)
            others_ms = (clocks.process_cpu_s - latest.process_cpu_s - (clocks.cpu_s - latest.cpu_s)) * 1000
            if others_ms >= max((clocks.at - latest.at) / 3, 2):
                facts["holder"] = self.busiest.describe(besides=heartbeat.id, at_least_ms=others_ms / 20)
        return facts

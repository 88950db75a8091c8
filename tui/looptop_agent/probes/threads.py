"""CPU time of other threads, to tell which of them holds the GIL."""

import sys
import threading

from looptop_agent.probes.stacks import current_frames, describe_stack, outwards
from looptop_agent.transport.protocol import MAX_TEXT, Message
from looptop_agent.unpatched import time


def app_threads() -> list[threading.Thread]:
    """As threading.enumerate, but without its lock, which gevent and eventlet make unfit for a real thread."""
    return list(threading._active.values())  # type: ignore[attr-defined]


def thread_cpu_s(native_id: int) -> float | None:
    if sys.platform != "linux":
        return None
    try:
        # The kernel's clock id for a thread. pthread_getcpuclockid gives the same, but crashes on a dead thread.
        return time.clock_gettime((~native_id << 3) | 6)
    except OSError:
        return None


class BusiestThread:
    def __init__(self) -> None:
        self._cpu_s: dict[int, float] = {}  # by id, since a Thread would keep the app's objects alive

    def refresh(self) -> dict[threading.Thread, float]:
        """The CPU time that each thread has used since the last call."""
        before = self._cpu_s
        threads = {thread.native_id: thread for thread in app_threads() if thread.native_id}
        self._cpu_s = cpu_s = {number: thread_cpu_s(number) or 0.0 for number in threads}
        return {thread: cpu_s[number] - before.get(number, 0.0) for number, thread in threads.items()}

    def describe(self, besides: int, at_least_ms: float) -> Message | None:
        used = {thread: cpu_s for thread, cpu_s in self.refresh().items() if thread.ident != besides}
        thread = max(used, key=used.__getitem__, default=None)
        if thread is None or used[thread] * 1000 < at_least_ms:
            return None
        stack = describe_stack(list(outwards(current_frames().get(thread.ident or 0))))
        return {"thread": thread.name[:MAX_TEXT], "stack": stack}

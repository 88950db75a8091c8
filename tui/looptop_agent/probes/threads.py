"""CPU time of other threads, to tell which of them holds the GIL."""

import sys
import threading
from types import FrameType

from looptop_agent.probes.stacks import can_read_other_threads, current_frames, describe_stack, outwards
from looptop_agent.transport.protocol import MAX_TEXT, Message
from looptop_agent.unpatched import time

# The standard library's functions in which a thread waits, by module.
_WAITS = {
    "threading": ("wait", "join", "_wait_for_tstate_lock", "_shutdown"),
    "concurrent.futures.thread": ("_worker",),
    "selectors": ("select",),
    "socket": ("accept", "readinto"),
}
_STILL_CPU_S = 0.02  # with less than this between two looks, no other thread is computing


def app_threads() -> list[threading.Thread]:
    """As threading.enumerate, but without its lock, which gevent and eventlet make unfit for a real thread."""
    return list(threading._active.values())  # type: ignore[attr-defined]


def thread_cpu_s(native_id: int) -> float | None:
    """Only Linux tells one thread the CPU time of another."""
    if sys.platform != "linux":
        return None
    try:
        return time.clock_gettime(thread_clock(native_id))
    except OSError:
        return None


def thread_clock(native_id: int) -> int:
    """The kernel's clock id for a thread. pthread_getcpuclockid gives the same, but crashes on a dead thread."""
    return (~native_id << 3) | 6


def is_waiting(frame: FrameType) -> bool:
    """Whether a thread with this innermost frame is certainly not computing."""
    return frame.f_code.co_name in _WAITS.get(str(frame.f_globals.get("__name__")), ())


def describe_thread(thread: threading.Thread) -> Message:
    stack = describe_stack(list(outwards(current_frames().get(thread.ident or 0))))
    return {"thread": thread.name[:MAX_TEXT], "stack": stack}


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
        used = {thread: cpu_s for thread, cpu_s in self.refresh().items() if thread.native_id != besides}
        thread = max(used, key=used.__getitem__, default=None)
        return None if thread is None or used[thread] * 1000 < at_least_ms else describe_thread(thread)


class ActiveThreads:
    """Where there is no clock for each thread: which threads could have used the process's CPU time."""

    def __init__(self) -> None:
        self._spots: set[tuple[int, int, int]] = set()
        self._parked: set[tuple[int, int, int]] = set()
        self._others_cpu_s = 0.0

    def refresh(self, others_cpu_s: float) -> None:
        """With the CPU time of all but the loops' threads. One that stays put while that stands still is parked."""
        spots = {_spot(ident, frame) for ident, frame in current_frames().items()}
        self._parked = spots & (self._spots if others_cpu_s - self._others_cpu_s < _STILL_CPU_S else self._parked)
        self._spots, self._others_cpu_s = spots, others_cpu_s

    def find(self, besides: int) -> list[threading.Thread]:
        frames, readable = current_frames(), can_read_other_threads()
        active = {
            ident
            for ident, frame in frames.items()
            if not is_waiting(frame) and _spot(ident, frame) not in self._parked
        }
        return [each for each in app_threads() if each.native_id != besides and (each.ident in active or not readable)]


def _spot(ident: int, frame: FrameType) -> tuple[int, int, int]:
    return ident, id(frame.f_code), frame.f_lasti

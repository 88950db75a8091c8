"""What all probes have in common. A probe's work is done on the loop's own thread, where no task or frame can change
under it, and in slices too short to delay the loop."""

from collections.abc import Iterator

from looptop_agent.loops.heartbeat import Stall
from looptop_agent.transport.protocol import now
from looptop_agent.unpatched import time

NEVER = float("inf")
SLICE_MS = 0.8
NO_GIL = "this Python has no GIL, without which its tasks cannot be read safely. Run it with PYTHON_GIL=1."


class LoopProbe:
    """Measures one loop."""

    feature = "agent"  # what a reader is told is unavailable if it fails

    def poll(self, at: float) -> float:
        """At a beat. Returns the time for the next call, which comes up to 2 s late if the loop dozes."""
        return NEVER

    def is_busy(self) -> bool:
        """Whether it has work that cannot wait, so that the loop must not doze."""
        return False

    def on_stall(self, stall: Stall) -> None:
        """At a beat whose lag has reached the threshold."""

    def during_stall(self, at: float) -> None:
        """On the agent's thread, while some loop is late."""

    def flush(self) -> None:
        """On any thread. Report what has not been reported."""

    def stop(self) -> None:
        """On any thread, and in a forked child. Undo every change to the process."""


def run_slice(steps: Iterator[None], ms: float = SLICE_MS) -> bool:
    """Takes steps for about this much CPU time. Returns whether they are finished.

    A wait for a core does not count, or on a crowded host even a little work would keep a loop from dozing.
    """
    end, cpu_end_ms = now() + ms, time.thread_time() * 1000 + ms
    for _ in steps:
        if now() >= end:  # far cheaper to read than the CPU clock
            if (left_ms := cpu_end_ms - time.thread_time() * 1000) <= 0:
                return False
            end = now() + left_ms
    return True

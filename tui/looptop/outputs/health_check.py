"""The answer of /healthz."""

from typing import Any

from msgspec import to_builtins

from looptop.formatting import duration
from looptop.model.lag.view import SLOT_MS, WINDOW_MS
from looptop.model.report.entries import lag_fields
from looptop.model.snapshot import LoopSnapshot, LoopState, Snapshot

FAILING_LAG_MS = 1000


def check_health(snapshot: Snapshot) -> dict[str, Any]:
    loops = [loop for loop in snapshot.loops if loop.state is not LoopState.ENDED]
    worst = max((_recent_lag(loop, snapshot.now) for loop in loops if loop.role == "main"), default=0)
    reason = None
    if snapshot.failure:
        reason = "A part of looptop has stopped, so its figures are no longer live."
    elif worst >= FAILING_LAG_MS:
        reason = f"Lag reached {duration(worst)} in the last 10 s."
    elif all(loop.state is LoopState.STOPPED for loop in loops):
        reason = "No event loop is being watched."
    elif all(loop.state in (LoopState.STOPPED, LoopState.SUSPENDED) for loop in loops):
        reason = "No event loop runs, because the app is suspended."
    return {"ok": reason is None, "reason": reason, "loops": [_loop(loop) for loop in loops]}


def _recent_lag(loop: LoopSnapshot, now: float) -> float:
    if loop.state in (LoopState.RUNNING, LoopState.WARMING_UP):
        return loop.lag.recent.lag.max if loop.lag.recent.lag else 0
    # The figures of a loop that is not running never age, so read the part of its timeline that is still within the
    # last 10 s.
    slots_left = int(loop.lag.timeline.last - (now - WINDOW_MS) // SLOT_MS)
    return max((slot.lag for slot in loop.lag.timeline.slots[-slots_left:] if slot), default=0) if slots_left > 0 else 0


def _loop(loop: LoopSnapshot) -> dict[str, Any]:
    about = {"id": loop.id, "pid": loop.pid, "runtime": loop.runtime, "thread": loop.thread, "state": loop.state}
    stall, figures = loop.stalls.current, dict(to_builtins(lag_fields(loop.lag.recent)))
    # Anyone who can reach the port may ask, so no path or line of code is told.
    current = stall and {"duration_ms": round(stall.duration, 2), "cause": stall.cause}
    return about | {"health": loop.health, **figures, "current_stall": current}

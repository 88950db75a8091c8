from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style

from looptop.formatting import duration, percent
from looptop.model.lag.health import SLOW_P99_MS, severity
from looptop.model.lag.view import Health
from looptop.model.snapshot import LoopSnapshot, LoopState
from looptop.model.stalls.view import Stall
from looptop.ui.rows import Row, clip, restyle, spread, width_of
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel

MARKS = {Health.OK: "●", Health.SLOW: "◆", Health.DEGRADED: "▲", Health.BLOCKED: "■"}


class _Message(NamedTuple):
    label: str
    detail: str
    style: Style
    alarm: bool = False


class Banner(Panel):
    """The worst health of any loop, and the reason."""

    EVERY_STALLED_MS = 1

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        palette, message = view.palette, _message(view)
        filled = palette.filled(message.style)
        body = filled if message.alarm else palette.plain
        label = Segment(f"  {message.label}  ", filled)
        paused = [Segment("  ‖ PAUSED  ", palette.filled(palette.accent))] if view.paused else []
        left = clip([label, Segment(f"  {message.detail}", body)], width - width_of(paused) - bool(paused))
        row = restyle(spread(left, paused, width), body, width)
        if height < 3:
            return [row]
        block = width if message.alarm else label.cell_length
        return [[Segment("▄" * block, message.style)], row, [Segment("▀" * block, message.style)]]


def _message(view: View) -> _Message:
    palette = view.palette
    if view.ending:
        kept = " This is its last picture." if view.loop else " No event loop was seen."
        return _Message("□ ENDED", view.ending + kept, palette.muted)
    if view.loop is None:
        return _Message("○ WAITING", "for an event loop", palette.accent)
    running = [loop for loop in view.snapshot.loops if loop.state is LoopState.RUNNING]
    worst = max(
        running, key=lambda loop: (severity(loop.health), loop.id == getattr(view.loop, "id", "")), default=None
    )
    if worst is None or (worst.health is Health.OK and view.loop.state is not LoopState.RUNNING):
        return _resting(view.loop, view)
    elsewhere = "" if worst.id == view.loop.id else f"pid {worst.pid}  "
    label, style = f"{MARKS[worst.health]} {worst.health.upper()}", palette.for_health(worst.health)
    if stall := worst.stalls.current:
        return _Message(f"{label} {duration(stall.duration)}", elsewhere + _culprit(stall), style, alarm=True)
    return _Message(label, elsewhere + _reason(worst, view), style)


def _resting(loop: LoopSnapshot, view: View) -> _Message:
    details = {
        LoopState.WARMING_UP: "The figures start after --warmup.",
        LoopState.SUSPENDED: "The process is stopped. This time is left out of the figures.",
        LoopState.STOPPED: "This thread is not running a loop now.",
        LoopState.ENDED: f"Process {loop.pid} has ended. This is its last picture.",
    }
    return _Message(f"○ {loop.state.upper()}", details[loop.state], view.palette.muted)


def _culprit(stall: Stall) -> str:
    return f"{stall.cause}  {stall.where}".rstrip()


def _reason(loop: LoopSnapshot, view: View) -> str:
    lag = loop.lag.recent.lag
    if lag is None or loop.health is Health.OK:
        return "The loop is answering on time."
    if loop.health is Health.DEGRADED:
        if stall := next((each for each in reversed(loop.stalls.kept) if each.duration == lag.max), None):
            ago_s = (view.snapshot.now - stall.start - stall.duration) / 1000
            return f"{duration(stall.duration)} stall, {ago_s:.0f} s ago  {_culprit(stall)}"
        return f"Lag reached {duration(lag.max)} in the last 10 s."
    if lag.p99 >= SLOW_P99_MS:
        return f"p99 lag is {duration(lag.p99)} over the last 10 s."
    return f"The loop was {percent(loop.lag.recent.elu)} busy over the last 10 s."

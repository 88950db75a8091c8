"""What the samplers have in common: when to sample, and what a sample is."""

import _random
import math
import opcode
from types import CodeType, FrameType
from typing import NamedTuple

from looptop_agent.loops.heartbeat import Heartbeat
from looptop_agent.probes.current_route import current_route
from looptop_agent.probes.stacks import shorten

PERIOD_MS = 10.0
# Unasked, a busy spell gets enough samples for a first answer, and then fewer and fewer.
_FIRST_AUTO_PERIOD_MS, _LAST_AUTO_PERIOD_MS = 14.0, 50.0
_FIRST_ANSWER_MS = 10_000
_STALL_PERIOD_SHARE = 0.1  # of a stall so far. One of a week is then under 200 samples.
_LONGEST_WAIT = 5  # periods
_DEAR_SAMPLE_MS = 1
_COST_SHARE = 0.02
_LATE_MS = 12  # longer than any kernel's tick, so something would not let Python stop
_RESUME = opcode.opmap.get("RESUME")
_JUMP_BACKWARD = opcode.opmap.get("JUMP_BACKWARD", opcode.opmap.get("JUMP_ABSOLUTE"))
_RESUME_PLACE = 3  # a mask for RESUME's argument, which is 0 at a function's start

_uniform = _random.Random().random  # not the app's generator, which it may have seeded


class Sample(NamedTuple):
    ms: float  # that it stands for
    lines: list[tuple[CodeType, int | None]]  # innermost first. Empty if the time cannot be pinned to a line.
    route: str | None
    may_be_idle: bool


def auto_period_ms(busy_for_ms: float) -> float:
    return min(_FIRST_AUTO_PERIOD_MS * max(busy_for_ms / _FIRST_ANSWER_MS, 1), _LAST_AUTO_PERIOD_MS)


def period_ms(usual_ms: float, since_beat_ms: float) -> float:
    return max(since_beat_ms * _STALL_PERIOD_SHARE, usual_ms)


def rest_after_ms(cost_ms: float) -> float:
    """A sample of a stack thousands deep is dear, and is followed by a rest that keeps the cost within its share."""
    return cost_ms / _COST_SHARE if cost_ms > _DEAR_SAMPLE_MS else 0


def random_wait_ms(period: float) -> float:
    """Exponential, so that no rhythm of the app's can fall into step with it."""
    return period * min(-math.log(1 - _uniform()), _LONGEST_WAIT)


def take_sample(heartbeat: Heartbeat, innermost: FrameType | None, period: float, late_ms: float) -> Sample:
    """A late sample stands for its delay too: it had to wait for one long call to return."""
    first = None if innermost is None else (innermost.f_code, innermost.f_lasti, innermost.f_lineno)
    frames = shorten(heartbeat.running_frames(innermost))
    lines: list[tuple[CodeType, int | None]] = [(frame.f_code, frame.f_lineno) for frame in frames]
    if first and frames and frames[0] is innermost:
        code, position, line = first
        lines[0] = code, line
        operation, argument = code.co_code[max(position, 0) : max(position, 0) + 2]
        starting = position < 0 or (operation == _RESUME and not argument & _RESUME_PLACE)
        if late_ms > _LATE_MS and (starting or operation == _JUMP_BACKWARD):
            lines = []  # Python stops only at calls and jumps, so this was an operator on some earlier line
        elif starting:
            del lines[0]  # it has not run yet
    may_be_idle = not lines or heartbeat.may_be_waiting(frames)
    return Sample(period + late_ms, lines, current_route(heartbeat), may_be_idle)

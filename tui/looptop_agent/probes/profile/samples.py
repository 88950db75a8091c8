"""What the samplers have in common: when to sample, and what a sample is."""

import math
import opcode
from types import FrameType
from typing import NamedTuple

from looptop_agent.chance import uniform
from looptop_agent.loops.heartbeat import Heartbeat, Look
from looptop_agent.probes.running import running_request
from looptop_agent.probes.stacks import Line, shorten
from looptop_agent.transport.protocol import now

PERIOD_MS = 10.0
# When no screen asks for the profile, a busy loop is sampled often at first, to get a first answer, and then less
# often.
_FIRST_AUTO_PERIOD_MS, _LAST_AUTO_PERIOD_MS = 14.0, 50.0
_FIRST_ANSWER_MS = 10_000
# In a stall, the period is this share of its length so far. A week then takes under 200 samples.
_STALL_PERIOD_SHARE = 0.1
_MAX_WAIT_PERIODS = 5  # the longest random wait between two samples, in periods
_EXPENSIVE_SAMPLE_MS = 1
_COST_SHARE = 0.02
# Longer than any kernel's tick, so a sample this late was held up by code that Python could not interrupt.
_LATE_MS = 12
_RESUME = opcode.opmap.get("RESUME")
_JUMP_BACKWARD = opcode.opmap.get("JUMP_BACKWARD", opcode.opmap.get("JUMP_ABSOLUTE"))
_RESUME_KIND_MASK = 3  # a mask for RESUME's argument, which is 0 at a function's start


class Sample(NamedTuple):
    ms: float  # the time that it stands for
    lines: list[Line]  # innermost first. Empty if the time cannot be pinned to a line.
    route: str | None
    may_be_idle: bool
    weight: int = 1  # how many requests the sampled request stands for


def auto_period_ms(busy_for_ms: float) -> float:
    return min(_FIRST_AUTO_PERIOD_MS * max(busy_for_ms / _FIRST_ANSWER_MS, 1), _LAST_AUTO_PERIOD_MS)


def period_ms(usual_ms: float, since_beat_ms: float) -> float:
    return max(since_beat_ms * _STALL_PERIOD_SHARE, usual_ms)


def rest_after_ms(cost_ms: float) -> float:
    """How long to pause after an expensive sample, such as of a stack thousands deep, to keep the cost in bounds."""
    return cost_ms / _COST_SHARE if cost_ms > _EXPENSIVE_SAMPLE_MS else 0


def random_wait_ms(period: float) -> float:
    """Returns an exponentially distributed wait, so that no rhythm of the app's can fall into step with the samples."""
    return period * min(-math.log(1 - uniform()), _MAX_WAIT_PERIODS)


def take_sample(heartbeat: Heartbeat, period: float, late_ms: float, innermost: FrameType | None = None) -> Sample:
    looked_at = now()
    return make_sample(heartbeat, heartbeat.look(innermost), looked_at, period, late_ms)


def make_sample(heartbeat: Heartbeat, look: Look, looked_at: float, period: float, late_ms: float) -> Sample:
    """A late sample also stands for its delay, which was spent in one long call."""
    stack, task = look
    lines = shorten(stack)
    if lines and lines[0] is stack[0]:
        code, _, position = lines[0]
        operation, argument = code.co_code[max(position, 0) : max(position, 0) + 2]
        starting = position < 0 or (operation == _RESUME and not argument & _RESUME_KIND_MASK)
        if late_ms > _LATE_MS and (starting or operation == _JUMP_BACKWARD):
            # Python handles signals only at calls and jumps, so the slow code was an operator on an earlier line, which
            # is unknown.
            lines = []
        elif starting:
            del lines[0]  # this function has not started to run
    may_be_idle = not lines or heartbeat.may_be_waiting(stack)
    if (request := running_request(heartbeat, task, looked_at)) is None:
        return Sample(period + late_ms, lines, None, may_be_idle)
    return Sample(period + late_ms, lines, request.route(), may_be_idle, request.weight)

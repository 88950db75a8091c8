import math

from looptop_agent.lab import Lab

TITLE = "One long computation"
WATCH = "The loop freezes: no heartbeat fires and no request is answered until the sum is done."
ROLE = "problem"
PARTNER = "chunked"
KEY = "b"
PARAMETERS = {"work_ms": (100, 1400, 10000)}


async def run(lab: Lab, work_ms: int) -> int:
    total = 0
    # No await, so nothing else gets a turn.
    for n in range(lab.steps(work_ms)):
        total += math.isqrt(n)
    return total

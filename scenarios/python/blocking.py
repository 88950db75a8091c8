import math

from looptop_agent.lab import Lab

TITLE = "One long computation"
WATCH = "The loop freezes: no heartbeat fires and no request is answered until the sum is done."
PARTNER = "chunked"
KEY = "b"


async def run(lab: Lab) -> int:
    total = 0
    for n in range(lab.steps):  # no await in here, so nothing else gets a turn
        total += math.isqrt(n)
    return total

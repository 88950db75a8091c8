import asyncio
import math

from looptop_agent.lab import Lab

TITLE = "The same computation, in another process"
WATCH = "The loop stays free: every heartbeat fires, and ELU stays near zero."
PARTNER = "blocking"
KEY = "w"


def add_roots(steps: int) -> int:
    total = 0
    for n in range(steps):
        total += math.isqrt(n)
    return total


async def run(lab: Lab) -> int:
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(lab.pool, add_roots, lab.steps)

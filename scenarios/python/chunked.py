import asyncio
import math

from looptop_agent.lab import Lab

TITLE = "The same computation, in chunks"
WATCH = "The loop is as busy as before, but it breathes: lag is about one chunk."
PARTNER = "blocking"
KEY = "c"


async def run(lab: Lab) -> int:
    total = 0
    chunk = 10 * lab.steps_per_ms  # about 10 ms of work
    for start in range(0, lab.steps, chunk):
        for n in range(start, min(start + chunk, lab.steps)):
            total += math.isqrt(n)
        await asyncio.sleep(0.001)  # sleep(0) gives one turn only, and a request needs several
    return total

import asyncio
import math

from looptop_agent.lab import Lab

TITLE = "The same computation, in chunks"
WATCH = "The loop is as busy as before, but it breathes: lag is about one chunk."
ROLE = "fix"
PARTNER = "blocking"
KEY = "c"
PARAMETERS = {"work_ms": (100, 1400, 10000), "chunk_ms": (1, 10, 500)}


async def run(lab: Lab, work_ms: int, chunk_ms: int) -> int:
    total, steps = 0, range(lab.steps(work_ms))
    size = lab.steps(chunk_ms)
    for start in steps[::size]:
        for n in steps[start : start + size]:
            total += math.isqrt(n)
        # sleep(0) is one turn; requests need more.
        await asyncio.sleep(0.001)
    return total

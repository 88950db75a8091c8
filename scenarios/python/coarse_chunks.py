import asyncio
import math

from looptop_agent.lab import Lab

TITLE = "Chunks that are too large"
WATCH = "Lag follows the chunk: each one is a stall of its own."
ROLE = "problem"
PARTNER = "chunked"
PARAMETERS = {"work_ms": (100, 1400, 10000), "chunk_ms": (20, 200, 1000)}


async def run(lab: Lab, work_ms: int, chunk_ms: int) -> int:
    total, steps = 0, range(lab.steps(work_ms))
    size = lab.steps(chunk_ms)
    for start in steps[::size]:
        for n in steps[start : start + size]:
            total += math.isqrt(n)
        await asyncio.sleep(0.001)  # too seldom
    return total

import asyncio
import math

from looptop_agent.lab import Lab

TITLE = "Chunks that are too small"
WATCH = "Lag is gone, but the total grows: the pauses cost more than the work."
ROLE = "fix"
PARTNER = "coarse-chunks"
PARAMETERS = {"work_ms": (100, 1400, 10000), "chunk_ms": (0.2, 0.5, 5)}


async def run(lab: Lab, work_ms: int, chunk_ms: float) -> int:
    total, steps = 0, range(lab.steps(work_ms))
    size = lab.steps(chunk_ms)
    for start in steps[::size]:
        for n in steps[start : start + size]:
            total += math.isqrt(n)
        await asyncio.sleep(0.001)  # too often
    return total

import math

from looptop_agent.lab import Lab

TITLE = "An await that does not yield"
WATCH = "It looks chunked, yet the loop freezes: awaiting what is already done gives it no turn."
ROLE = "problem"
PARTNER = "chunked"
PARAMETERS = {"work_ms": (100, 1400, 10000), "chunk_ms": (1, 10, 500)}


async def breathe() -> None:
    pass  # never waits, so never yields


async def run(lab: Lab, work_ms: int, chunk_ms: int) -> int:
    total, steps = 0, range(lab.steps(work_ms))
    size = lab.steps(chunk_ms)
    for start in steps[::size]:
        for n in steps[start : start + size]:
            total += math.isqrt(n)
        await breathe()  # only a function call
    return total

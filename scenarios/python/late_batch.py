import math

from looptop_agent.lab import Lab

from ._neighbours import publisher

TITLE = "A client that needs its timer"
WATCH = "The publisher flushes every 100 ms, yet its message leaves seconds late."
ROLE = "problem"
PARTNER = "timely-batch"
PARAMETERS = {"work_ms": (100, 2000, 10000)}


async def run(lab: Lab, work_ms: int) -> int:
    async with publisher(lab) as send:
        send("order placed")  # only queues it
        total = 0
        for n in range(lab.steps(work_ms)):
            total += math.isqrt(n)
    return total

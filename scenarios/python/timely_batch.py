import asyncio

from looptop_agent.lab import Lab

from ._neighbours import publisher
from ._work import add_roots

TITLE = "The same work, off the loop"
WATCH = "The publisher's timer fires, so the message leaves with the next flush."
ROLE = "fix"
PARTNER = "late-batch"
PARAMETERS = {"work_ms": (100, 2000, 10000)}


async def run(lab: Lab, work_ms: int) -> int:
    async with publisher(lab) as send:
        send("order placed")  # only queues it
        steps = lab.steps(work_ms)
        job = lab.pool.submit(add_roots, steps)
        return await asyncio.wrap_future(job)

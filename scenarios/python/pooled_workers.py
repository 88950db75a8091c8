import asyncio

from looptop_agent.lab import Lab

from ._work import add_roots

TITLE = "The same jobs, in a warm worker"
WATCH = "The worker is started once, so the total is little more than the jobs."
ROLE = "fix"
PARTNER = "cold-workers"
PARAMETERS = {"jobs": (2, 12, 40)}


async def run(lab: Lab, jobs: int) -> int:
    total, steps = 0, lab.steps(2)
    for _ in range(jobs):
        job = lab.pool.submit(add_roots, steps)
        total += await asyncio.wrap_future(job)
    return total

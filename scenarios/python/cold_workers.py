import asyncio

from looptop_agent.lab import Lab

from ._work import add_roots

TITLE = "A new worker for every job"
WATCH = "Look at the total: starting a worker costs far more than the 2 ms job."
ROLE = "problem"
PARTNER = "pooled-workers"
PARAMETERS = {"jobs": (2, 12, 40)}


async def run(lab: Lab, jobs: int) -> int:
    total, steps = 0, lab.steps(2)
    for _ in range(jobs):
        with lab.new_pool() as pool:  # a new Python
            job = pool.submit(add_roots, steps)
            total += await asyncio.wrap_future(job)
    return total

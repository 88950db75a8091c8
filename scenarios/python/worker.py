import asyncio

from looptop_agent.lab import Lab

from ._work import add_roots

TITLE = "The same computation, in a worker"
WATCH = "The loop stays free: every heartbeat fires, and ELU stays near zero."
ROLE = "fix"
PARTNER = "blocking"
KEY = "w"
PARAMETERS = {"work_ms": (100, 1400, 10000)}


async def run(lab: Lab, work_ms: int) -> int:
    loop = asyncio.get_running_loop()
    steps = lab.steps(work_ms)
    # Another process, which is already warm.
    return await loop.run_in_executor(lab.pool, add_roots, steps)

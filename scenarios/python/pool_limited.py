import asyncio
import time

from looptop_agent.lab import Lab

from ._neighbours import POOL_THREADS, read_and_look_up

TITLE = "The same jobs, a few at a time"
WATCH = "Threads are left over, so the read and the lookup are answered at once."
ROLE = "fix"
PARTNER = "pool-starvation"
PARAMETERS = {"job_ms": (50, 400, 2000)}


async def run(lab: Lab, job_ms: int) -> int:
    room = asyncio.Semaphore(POOL_THREADS - 1)

    async def slow_job() -> None:
        async with room:  # one thread stays free
            await asyncio.to_thread(time.sleep, job_ms / 1000)

    jobs = [slow_job() for _ in range(4 * POOL_THREADS)]
    await asyncio.gather(*jobs, read_and_look_up(lab))
    return len(jobs)

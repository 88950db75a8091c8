import asyncio
import time

from looptop_agent.lab import Lab

from ._neighbours import POOL_THREADS, read_and_look_up

TITLE = "Slow jobs fill the thread pool"
WATCH = "Lag stays flat, yet a file read and a lookup queue behind the slow jobs."
ROLE = "problem"
PARTNER = "pool-limited"
PARAMETERS = {"job_ms": (50, 400, 2000)}


async def run(lab: Lab, job_ms: int) -> int:
    async def slow_job() -> None:
        await asyncio.to_thread(time.sleep, job_ms / 1000)

    jobs = [slow_job() for _ in range(4 * POOL_THREADS)]
    await asyncio.gather(*jobs, read_and_look_up(lab))
    return len(jobs)

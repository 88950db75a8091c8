import asyncio

from looptop_agent.lab import Lab

from ._work import add_roots

TITLE = "The same jobs, let in two at a time"
WATCH = "The sender waits for room, so a turn stays short however fast jobs come."
ROLE = "fix"
PARTNER = "backlog"
PARAMETERS = {"jobs": (100, 500, 2000)}


async def run(lab: Lab, jobs: int) -> int:
    async def job() -> int:
        room.release()
        return add_roots(lab.steps(3))

    room, tasks = asyncio.Semaphore(2), []
    for _ in range(jobs):
        await room.acquire()  # the sender waits
        tasks.append(asyncio.create_task(job()))
    return sum(await asyncio.gather(*tasks))

import asyncio

from looptop_agent.lab import Lab

from ._work import spin

TITLE = "The same jobs, let in two at a time"
WATCH = "The sender waits for room, so a turn stays short however fast jobs come."
ROLE = "fix"
PARTNER = "backlog"
PARAMETERS = {"jobs": (100, 500, 2000)}


async def run(lab: Lab, jobs: int) -> int:
    async def job() -> None:
        room.release()
        spin(0.003)

    room, tasks = asyncio.Semaphore(2), []
    for _ in range(jobs):
        await room.acquire()  # the sender waits
        tasks.append(asyncio.create_task(job()))
    return len(await asyncio.gather(*tasks))

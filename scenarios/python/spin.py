import asyncio

from looptop_agent.lab import Lab

TITLE = "Polling with no pause"
WATCH = "Lag stays low and nothing is done, yet the loop takes a whole core. The banner says spin."
ROLE = "problem"
PARTNER = "event-wait"
PARAMETERS = {"seconds": (1, 6, 25)}


async def run(lab: Lab, seconds: int) -> str:
    job = asyncio.create_task(asyncio.sleep(seconds, "done"))
    while not job.done():
        await asyncio.sleep(0)  # comes straight back
    return job.result()

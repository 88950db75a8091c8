import asyncio

from looptop_agent.lab import Lab

TITLE = "Awaiting the job itself"
WATCH = "The wait is as long, and the loop sleeps through it: ELU stays near zero."
ROLE = "fix"
PARTNER = "spin"
PARAMETERS = {"seconds": (1, 6, 25)}


async def run(lab: Lab, seconds: int) -> str:
    job = asyncio.create_task(asyncio.sleep(seconds, "done"))
    return await job  # woken once, when it ends

import asyncio
from contextlib import suppress

from looptop_agent.lab import Lab

from ._shop import ask_supplier, clients

TITLE = "The same call, with a timeout"
WATCH = "A call that hangs gives its connection back, so every request is answered."
ROLE = "fix"
PARTNER = "exhausted-pool"
PARAMETERS = {"seconds": (1, 8, 25)}


async def run(lab: Lab, seconds: int) -> str:
    pool = asyncio.Semaphore(3)  # connections

    async def price(n: int) -> None:
        async with pool:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(ask_supplier(n), 0.2)

    return await clients(lab, seconds, 10, {"/prices": price})

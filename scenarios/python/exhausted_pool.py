import asyncio

from looptop_agent.lab import Lab

from ._shop import ask_supplier, clients

TITLE = "A call that hangs keeps its connection"
WATCH = "Three calls hang, and take the whole pool. Every later request waits, on an idle loop."
ROLE = "problem"
PARTNER = "pool-timeout"
PARAMETERS = {"seconds": (1, 8, 25)}


async def run(lab: Lab, seconds: int) -> str:
    pool = asyncio.Semaphore(3)  # connections

    async def price(n: int) -> None:
        async with pool:
            await ask_supplier(n)  # some hang

    return await clients(lab, seconds, 10, {"/prices": price})

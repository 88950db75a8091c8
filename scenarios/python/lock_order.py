import asyncio

from looptop_agent.lab import Lab

from ._shop import clients

TITLE = "The same locks, in one order"
WATCH = "A request may wait for a lock, but its holder always goes on. All are answered."
ROLE = "fix"
PARTNER = "deadlock"
PARAMETERS = {"seconds": (1, 8, 25)}


async def run(lab: Lab, seconds: int) -> str:
    stock, till = asyncio.Lock(), asyncio.Lock()

    async def buy(n: int) -> None:
        async with stock:
            await asyncio.sleep(0.05)
            async with till:
                pass

    async def refund(n: int) -> None:
        async with stock:  # always stock first
            await asyncio.sleep(0.05)
            async with till:
                pass

    return await clients(lab, seconds, 4, {"/orders": buy, "/refunds": refund})

import asyncio

from looptop_agent.lab import Lab

from ._shop import clients

TITLE = "Two locks, taken in both orders"
WATCH = "The loop is idle and lag is flat, yet no order is answered. Waits shows who holds what."
ROLE = "problem"
PARTNER = "lock-order"
PARAMETERS = {"seconds": (1, 8, 25)}


async def run(lab: Lab, seconds: int) -> str:
    stock, till = asyncio.Lock(), asyncio.Lock()

    async def buy(n: int) -> None:
        async with stock:
            await asyncio.sleep(0.05)
            async with till:
                pass

    async def refund(n: int) -> None:
        async with till:  # the other way round
            await asyncio.sleep(0.05)
            async with stock:
                pass

    return await clients(lab, seconds, 4, {"/orders": buy, "/refunds": refund})

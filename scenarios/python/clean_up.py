import asyncio

from looptop_agent.lab import Lab

from ._shop import clients

TITLE = "The same task, ended with its request"
WATCH = "The same requests are answered, and the number of tasks stays flat."
ROLE = "fix"
PARTNER = "leak"
PARAMETERS = {"seconds": (1, 10, 25)}


async def run(lab: Lab, seconds: int) -> str:
    news = asyncio.Event()

    async def listen() -> None:
        await news.wait()

    async def feed(n: int) -> None:
        listener = asyncio.create_task(listen())
        try:
            await asyncio.sleep(0.01)
        finally:
            listener.cancel()

    return await clients(lab, seconds, 50, {"/feeds": feed})

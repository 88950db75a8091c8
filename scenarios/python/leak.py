import asyncio

from looptop_agent.lab import Lab

from ._shop import clients

TITLE = "A task that outlives its request"
WATCH = "Every request is answered on time, and leaves a task behind. Waits shows their line, growing."
ROLE = "problem"
PARTNER = "clean-up"
PARAMETERS = {"seconds": (1, 10, 25)}


async def run(lab: Lab, seconds: int) -> str:
    news, listeners = asyncio.Event(), set()

    async def listen() -> None:
        await news.wait()

    async def feed(n: int) -> None:
        listeners.add(asyncio.create_task(listen()))
        await asyncio.sleep(0.01)

    try:
        return await clients(lab, seconds, 50, {"/feeds": feed})
    finally:
        news.set()  # undoes the leak

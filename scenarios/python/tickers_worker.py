import asyncio

from looptop_agent.lab import Lab

from ._neighbours import ticker
from ._work import spin

TITLE = "The neighbour moves to a worker"
WATCH = "The busy loop runs just as long, and both tickers keep time."
ROLE = "fix"
PARTNER = "tickers"
TIME_CAP_S = 4


async def run(lab: Lab) -> int:
    both = asyncio.gather(ticker(lab, "A"), ticker(lab, "B"))
    await asyncio.sleep(1.2)
    busy = lab.pool.submit(spin, lab.time_left)
    await asyncio.wrap_future(busy)
    return sum(await both)

import asyncio

from looptop_agent.lab import Lab

from ._neighbours import ticker

TITLE = "A busy neighbour"
WATCH = "Two innocent 1 s tickers freeze together, until the time cap ends the busy loop."
ROLE = "problem"
PARTNER = "tickers-worker"
TIME_CAP_S = 4


async def run(lab: Lab) -> int:
    both = asyncio.gather(ticker(lab, "A"), ticker(lab, "B"))
    await asyncio.sleep(1.2)
    while lab.time_left:  # a busy loop
        pass
    return sum(await both)

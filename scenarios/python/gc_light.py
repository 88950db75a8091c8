import asyncio
from array import array

from looptop_agent.lab import Lab

TITLE = "The same numbers, in flat arrays"
WATCH = "The collector has next to nothing to visit, so its pauses go away."
ROLE = "fix"
PARTNER = "gc-pause"
PARAMETERS = {"thousands": (500, 3000, 6000)}


async def run(lab: Lab, thousands: int) -> int:
    pages, total = [], 0
    for _ in range(thousands):
        # One object for a thousand numbers.
        pages.append(array("i", range(1000)))
        await asyncio.sleep(0)
    while pages:
        total += sum(pages.pop())
        await asyncio.sleep(0)
    return total

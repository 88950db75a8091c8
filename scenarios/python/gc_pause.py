import asyncio

from looptop_agent.lab import Lab

TITLE = "Millions of live objects"
WATCH = "The collector must visit them all: a stall with no line to blame."
ROLE = "problem"
PARTNER = "gc-light"
PARAMETERS = {"thousands": (500, 3000, 6000)}


async def run(lab: Lab, thousands: int) -> int:
    pages, total = [], 0
    for _ in range(thousands):
        # A list for each number, and all are kept.
        pages.append([[n] for n in range(1000)])
        await asyncio.sleep(0)
    while pages:
        total += sum(row[0] for row in pages.pop())
        await asyncio.sleep(0)
    return total

import asyncio
import re

from looptop_agent.lab import Lab

TITLE = "A pattern that backtracks"
WATCH = "Each added character doubles the time, and the loop waits for all of it."
ROLE = "problem"
PARTNER = "safe-regex"
PARAMETERS = {"n": (20, 24, 27)}


async def run(lab: Lab, n: int) -> int:
    # It tries every way to split the a's.
    pattern, refused = re.compile(r"(a+)+$"), 0
    for length in range(20, n + 1):
        text = "a" * length + "!"
        with lab.stopwatch(f"n = {length}"):
            refused += not pattern.match(text)
        await asyncio.sleep(0.03)
    return refused

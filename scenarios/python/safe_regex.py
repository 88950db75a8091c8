import asyncio
import re

from looptop_agent.lab import Lab

TITLE = "The same test, without nesting"
WATCH = "The pattern accepts the same texts, and refuses these at once."
ROLE = "fix"
PARTNER = "redos"
PARAMETERS = {"n": (20, 24, 27)}


async def run(lab: Lab, n: int) -> int:
    # There is only one way to match.
    pattern, refused = re.compile(r"a+$"), 0
    for length in range(20, n + 1):
        text = "a" * length + "!"
        with lab.stopwatch(f"n = {length}"):
            refused += not pattern.match(text)
        await asyncio.sleep(0.03)
    return refused

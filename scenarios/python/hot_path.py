import math

from looptop_agent.lab import Lab

from ._shop import one_client

TITLE = "The same sum for every request"
WATCH = "No callback is long enough to be a stall, yet the loop is always busy. Top names the line."
ROLE = "problem"
PARTNER = "cached"
PARAMETERS = {"seconds": (1, 7, 25)}


async def run(lab: Lab, seconds: int) -> str:
    def rank(products: int) -> int:
        total = 0
        for n in range(products):
            total += math.isqrt(n)
        return total

    async def search() -> int:
        return rank(lab.steps(12))

    return await one_client(lab, seconds, search)

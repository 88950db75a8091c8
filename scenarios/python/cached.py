import math
from functools import cache

from looptop_agent.lab import Lab

from ._shop import one_client

TITLE = "The same sum, worked out once"
WATCH = "More requests are answered, and the loop is idle for most of the time."
ROLE = "fix"
PARTNER = "hot-path"
PARAMETERS = {"seconds": (1, 7, 25)}


async def run(lab: Lab, seconds: int) -> str:
    @cache
    def rank(products: int) -> int:
        total = 0
        for n in range(products):
            total += math.isqrt(n)
        return total

    async def search() -> int:
        return rank(lab.steps(12))

    return await one_client(lab, seconds, search)

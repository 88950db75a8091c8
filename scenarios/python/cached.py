import math
from functools import cache

from looptop_agent.lab import Lab

from ._shop import one_client

TITLE = "The same sum, worked out once"
WATCH = "The answers are the same, and the loop is idle for most of the time."
ROLE = "fix"
PARTNER = "hot-path"
PARAMETERS = {"requests": (100, 500, 1000)}


async def run(lab: Lab, requests: int) -> int:
    @cache
    def rank(products: int) -> int:
        total = 0
        for n in range(products):
            total += math.isqrt(n)
        return total

    async def search() -> int:
        return rank(lab.steps(12))

    return await one_client(lab, requests, search)

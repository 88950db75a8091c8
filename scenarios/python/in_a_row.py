from looptop_agent.lab import Lab

from ._far import far_away, visit

TITLE = "Three awaits in a row"
WATCH = "None needs another's answer, yet their times add up. Routes gives each its line."
ROLE = "problem"
PARTNER = "side-by-side"
PARAMETERS = {"seconds": (1, 6, 25)}


async def run(lab: Lab, seconds: int) -> str:
    async with far_away(round_trip_ms=120) as ask:

        async def order() -> list[str]:
            stock = await ask("stock")
            rates = await ask("rates")
            taxes = await ask("taxes")
            return stock + rates + taxes

        return await visit(lab, seconds, "/order", order)

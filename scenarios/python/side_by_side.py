import asyncio

from looptop_agent.lab import Lab

from ._far import far_away, visit

TITLE = "The same three, side by side"
WATCH = "A request takes only as long as one of them. In Routes they share that time."
ROLE = "fix"
PARTNER = "in-a-row"
PARAMETERS = {"seconds": (1, 6, 25)}


async def run(lab: Lab, seconds: int) -> str:
    async with far_away(round_trip_ms=120) as ask:

        async def order() -> list[str]:
            stock, rates, taxes = await asyncio.gather(ask("stock"), ask("rates"), ask("taxes"))
            return stock + rates + taxes

        return await visit(lab, seconds, "/order", order)

from looptop_agent.lab import Lab

from ._far import far_away, visit

TITLE = "One query for all posts"
WATCH = "The same rows in one round trip. Routes shows a small part of the time."
ROLE = "fix"
PARTNER = "query-loop"
PARAMETERS = {"seconds": (1, 6, 25), "posts": (10, 25, 100)}


async def run(lab: Lab, seconds: int, posts: int) -> str:
    async with far_away(round_trip_ms=15) as query:

        async def feed() -> list[str]:
            return await query(" ".join(f"author{post}" for post in range(posts)))

        return await visit(lab, seconds, "/feed", feed)

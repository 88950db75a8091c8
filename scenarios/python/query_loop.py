from looptop_agent.lab import Lab

from ._far import far_away, visit

TITLE = "One query for each post"
WATCH = "The loop is idle, yet each request is slow. The banner says n-plus-one, and Routes has the line."
ROLE = "problem"
PARTNER = "one-query"
PARAMETERS = {"seconds": (1, 6, 25), "posts": (10, 25, 100)}


async def run(lab: Lab, seconds: int, posts: int) -> str:
    async with far_away(round_trip_ms=15) as query:

        async def feed() -> list[str]:
            authors = []
            for post in range(posts):
                authors += await query(f"author{post}")  # a round trip each
            return authors

        return await visit(lab, seconds, "/feed", feed)

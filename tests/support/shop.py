"""A made-up service with a hot line, a blocking route, a stuck lock and a leak."""

from looptop.model.code.excerpt import Excerpt
from looptop.model.events import SourceRead
from looptop.wire import messages as wire
from tests.support.story import HANDLER, PACKAGES, STDLIB, Story, frame

ROUTER = frame(f"{PACKAGES}/starlette/routing.py", 70, "handle")
SCORE = frame("/srv/app/rank.py", 12, "score")
LOAD = frame("/srv/app/cart.py", 40, "load")
RATES = frame("/srv/app/rates.py", 9, "rates")


def busy_shop(story=None, route="GET /rank"):
    story = story or Story()
    story.model.apply(SourceRead(1, Excerpt(SCORE.file, 12, 11, ("for item in items:", "    total += weight(item)"))))
    story.requests(wire.RouteCounts(route, 40, 2, ((30.0, 40),)), wire.RouteCounts("GET /cart", 90, 0, ((12.0, 90),)))
    stacks = ((SCORE, HANDLER, ROUTER), 600, route), ((LOAD, ROUTER), 220, "GET /cart"), ((ROUTER,), 120), ((), 40)
    story.profile(*stacks, seconds=5)
    return story


def stuck_shop(story=None, route="GET /rates"):
    story = story or Story()
    chain = frame(f"{STDLIB}/asyncio/locks.py", 114, "acquire"), RATES, ROUTER
    holders, routes = (wire.WaitHolder((frame(RATES.file, 10, "rates"),)),), (wire.RouteRequests(route, 5),)
    for second in range(1, 10):
        story.census(
            wire.WaitGroup(
                "task", "Lock", 5, 12_000, "lock", stack=chain, routes=routes, unchanged=12_000, holders=holders
            ),
            wire.WaitGroup(
                "task", "Event.wait", second * 120, second * 1000, stack=(frame("/srv/app/push.py", 31, "watch"),)
            ),
            wire.WaitGroup("task", "Queue.get", 100_000, 7.2e6, stack=(frame("/srv/app/jobs.py", 8, "work"),)),
        )
    return story

"""Made-up samples and traces of one route's time."""

from msgspec.structs import replace

from looptop.wire import messages as wire
from tests.support.story import HANDLER, PACKAGES, Story, ended, frame

ROUTE = "GET /feed"
AUTHOR, FEED = frame("/srv/app/db.py", 12, "author"), frame("/srv/app/feed.py", 31, "feed")
QUERY = wire.Part(
    "await", "Connection.fetch", stack=(frame(f"{PACKAGES}/asyncpg/connection.py", 1, "fetch"), AUTHOR, FEED)
)
POOL = wire.Part("await", "asyncpg pool", "lock", (HANDLER,))
SLEEP = wire.Part("await", "sleep", "sleep", (HANDLER,))


def looked(story, latencies, seen):
    """`seen` is the time that the looks gave each part, in requests of the first latency."""
    spent = tuple(wire.Spent(latencies[0], at, ms) for at, ms in enumerate(seen.values()))
    story.requests(replace(ended(ROUTE, latencies), spent=spent), parts=tuple(seen), look_every=20)


def traced(story, latencies, traces):
    parts = list(dict.fromkeys(part for trace in traces for part in trace))
    spent = tuple(wire.Spent(sum(each.values()), parts.index(part), ms) for each in traces for part, ms in each.items())
    whole = tuple(wire.Trace(sum(each.values()), ()) for each in traces)
    story.requests(replace(ended(ROUTE, latencies), spent=spent, traces=whole), parts=tuple(parts))


def repeating(story, part=QUERY, times=25, alone=375, in_a_row=(0, 25, 25), ms=480):
    trace = wire.Trace(ms, (wire.Step(0, times, alone, in_a_row),))
    counts = replace(ended(ROUTE, [ms]), spent=(wire.Spent(ms, 0, alone),), traces=(trace,))
    story.requests(counts, parts=(part,), look_every=20)


def timed_shop():
    """One slow route, whose query is in a helper with two callers."""
    story = Story()
    from_elsewhere = replace(QUERY, stack=(*QUERY.stack[:2], HANDLER))
    looked(story, [400] * 10, {QUERY: 2000, from_elsewhere: 1000, SLEEP: 1000})
    return story

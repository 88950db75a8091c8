import json
import re

from looptop.model.routes.state import MAX_ROUTES
from looptop.outputs.metrics import render_metrics
from looptop.outputs.report_file import render
from looptop.outputs.text import stall_line
from looptop.wire import messages as wire
from tests.support.story import HANDLER, Story

ORDERS, PING = "GET /orders/{id}", "GET /ping"


def routes(story):
    return {each["route"]: each for each in json.loads(render(".json", story.model.report(0)))["loops"][0]["routes"]}


def blocked_by_orders(story, told_after_ms=100):
    since = story.last_beat
    for lag in range(25, 300, 10):
        story.sample(lag, route=ORDERS)
    story.beat((310, 0))
    story.steady(told_after_ms / 1000)
    story.say(wire.Delayed(42, since, since + 310, (wire.RouteRequests(ORDERS, 3), wire.RouteRequests(PING, 12))))
    story.steady(0.1)
    return story.loop.stalls.kept[-1]


def test_a_stall_says_its_route_and_whom_it_delayed():
    story = Story()
    story.requests(
        wire.RouteCounts(PING, 100, 2, ((1.0, 98), (290.0, 2))), wire.RouteCounts(ORDERS, 1, 0, ((305.0, 1),))
    )
    told = story.news()
    stall = blocked_by_orders(story)
    assert "14 requests waited: GET /ping (12), GET /orders/{id} (2)" in stall_line(told[0].stall, 42)
    assert (stall.route, story.loop.findings[0].route) == (ORDERS, ORDERS)
    assert routes(story)[ORDERS].items() >= {"stall_count": 1, "blocked_ms": 300, "delayed": 2, "busy_ms": None}.items()
    assert routes(story)[PING].items() >= {"requests": 100, "in_flight": 2, "delayed": 12, "stall_count": 0}.items()
    assert routes(story)[PING]["latency_ms"] == {"p50": 1, "p99": 290, "max": 290}
    story.profile(((HANDLER,), 200, ORDERS))
    metrics = render_metrics(story.model.snapshot(), story.model.totals()).decode()
    for name, value in (("blocked_seconds", 0.3), ("busy_seconds", 0.2), ("delayed_requests", 2.0)):
        assert re.search(rf'looptop_route_{name}_total{{.*route="GET /orders/{{id}}".*}} {value}\n', metrics)


def test_background_work_has_no_route_and_a_count_that_never_comes_is_unknown():
    story = Story()
    story.requests(wire.RouteCounts(PING, 1, 5))
    story.sample(25, route=PING)
    for lag in range(35, 300, 10):
        story.sample(lag)
    story.end_stall(300)
    story.steady(0.4)
    assert story.model.totals()[story.loop.id].stalls.blocked == 300
    assert (story.loop.stalls.kept[0].route, story.loop.stalls.kept[0].delayed) == (None, None)


def test_past_the_limit_routes_are_added_up_as_other():
    story = Story()
    for second in range(5):
        story.requests(*(wire.RouteCounts(f"GET /{second}/{n}", 1) for n in range(100)), estimated=second == 4)
    assert len(routes(story)) == MAX_ROUTES + 1
    assert routes(story)["(other)"].items() >= {"requests": 300, "estimated": True}.items()


def test_the_followed_requests_stand_for_the_others_in_a_routes_busy_time():
    story = Story()
    story.requests(wire.RouteCounts(PING, 20_000), estimated=True, followed=0.1)
    story.profile(((HANDLER,), 30, PING), ((HANDLER,), 10, ORDERS), ((HANDLER,), 760))
    assert [routes(story)[each]["busy_ms"] for each in (PING, ORDERS)] == [300, 100]

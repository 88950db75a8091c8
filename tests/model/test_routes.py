import json
import random
import re
from collections import Counter

import pytest

from looptop.model.routes.rows import route_rows
from looptop.model.routes.state import MAX_ROUTES
from looptop.outputs.metrics import render_metrics
from looptop.outputs.report_file import render
from looptop.outputs.text import stall_line, summary
from looptop.wire import messages as wire
from tests.support.story import HANDLER, Story

ORDERS, PING = "GET /orders/{id}", "GET /ping"


def routes(story):
    return {each["route"]: each for each in json.loads(render(".json", story.model.report(0)))["loops"][0]["routes"]}


def metric(story, name, route):
    text = render_metrics(story.model.snapshot(), story.model.totals()).decode()
    return float(re.search(rf'looptop_route_{name}_total{{.*route="{re.escape(route)}".*}} (.+)', text)[1])


def recent(story):
    return {row.figures.route: row for row in route_rows([story.loop], whole_run=False)}


def pairs(requests):
    return None if requests is None else tuple(wire.RouteRequests(*pair) for pair in requests.items())


def stall_by(story, route, delayed, first=None):
    since = story.last_beat
    for lag in range(25, 300, 10):
        story.sample(lag, route=route)
    story.beat((310, 0))
    story.steady(0.1)
    story.say(wire.Delayed(42, since, since + 310, pairs(delayed), pairs(first)))
    story.steady(0.1)
    return story.loop.stalls.kept[-1]


def test_a_stall_says_its_route_and_whom_it_delayed():
    story = Story()
    story.requests(
        wire.RouteCounts(PING, 100, 2, ((1.0, 98), (290.0, 2))), wire.RouteCounts(ORDERS, 1, 2, ((305.0, 1),))
    )
    told = story.news()
    stall = stall_by(story, ORDERS, {ORDERS: 3, PING: 12})
    assert "14 requests waited: GET /ping (12), GET /orders/{id} (2)" in stall_line(told[0].stall, 42)
    assert (stall.route, story.loop.findings[0].route) == (ORDERS, ORDERS)
    assert routes(story)[ORDERS].items() >= {"stall_count": 1, "blocked_ms": 300, "delayed": 2, "busy_ms": None}.items()
    assert routes(story)[PING].items() >= {"requests": 100, "in_flight": 2, "delayed": 12, "stall_count": 0}.items()
    assert routes(story)[PING]["latency_ms"] == {"p50": 1, "p99": 290, "max": 290, "mean": 6.78}
    story.profile(((HANDLER,), 200, ORDERS))
    for name, value in (("blocked_seconds", 0.3), ("busy_seconds", 0.5), ("delayed_requests", 2.0)):
        assert metric(story, name, ORDERS) == value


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


SHARES = {ORDERS: 0.6, PING: 0.3}  # of the busy time; the rest is the loop's own


def sampled_second(story, chance, followed, samples, /, **more):
    """The loop is 90% busy. A sample has its route only if it fell in a followed request."""
    drawn = chance.choices([*SHARES, None], [*SHARES.values(), 0.1], k=samples)
    seen = Counter(route if chance.random() < followed else None for route in drawn)
    story.profile(*(((HANDLER,), 900 * times / samples, route) for route, times in seen.items()), **more)


@pytest.mark.parametrize("rate", [1500, 6000])
@pytest.mark.parametrize("told_by", ["routes", "profile"])
def test_a_routes_loop_time_is_near_the_truth_when_few_requests_are_followed(rate, told_by):
    """At 6,000 a second, about 400 samples fall in followed requests, so chance alone makes an error of 5%."""
    story, chance, followed, seconds = Story(), random.Random(rate), 60 / rate, 900
    counted = followed if told_by == "routes" else 0.5
    story.requests(wire.RouteCounts(PING, rate), followed=counted)
    for _ in range(seconds):
        sampled_second(story, chance, followed, 50, followed=followed if told_by == "profile" else None)
    busy = {route: figures["busy_ms"] for route, figures in routes(story).items()}
    assert busy == pytest.approx({route: 900 * seconds * share for route, share in SHARES.items()}, rel=0.15)
    assert sum(busy.values()) <= 900 * seconds + 1


def test_one_lucky_sample_gives_a_route_no_more_time_than_the_loop_had():
    story = Story()
    story.profile(((HANDLER,), 20, PING), ((HANDLER,), 480), followed=0.01)
    assert (routes(story)[PING]["busy_ms"], recent(story)[PING].share) == (500, pytest.approx(0.5))


def test_a_window_stands_for_those_before_it_in_which_no_request_was_followed():
    story = Story()
    story.profile(((HANDLER,), 800), seconds=3, followed=0)
    story.profile(((HANDLER,), 200, PING), ((HANDLER,), 600), followed=0.5)
    assert routes(story)[PING]["busy_ms"] == 4 * 400


def test_a_route_is_busy_for_its_stalls_even_where_the_profile_missed_them():
    story = Story()
    story.profile(((HANDLER,), 900, ORDERS))
    for _ in range(4):
        stall_by(story, ORDERS, {ORDERS: 1}, {})
    assert "busy for 2.1 s, blocked for 1.2 s in 4 stalls" in summary(story.model.report(0))


@pytest.mark.parametrize("followed", [1, 0.01])
@pytest.mark.parametrize("judged_first", [True, False])
def test_a_stall_in_the_profile_counts_once_and_is_not_scaled_up(followed, judged_first):
    story = Story()
    story.profile(((HANDLER,), 900), seconds=5)
    since = story.last_beat
    for lag in range(25, 300, 10):
        story.sample(lag, route=ORDERS)
    story.beat((310, 0))
    story.steady(0.5 if judged_first else 0.02, elu=1)
    stacks = wire.ProfileStack((0,), 310, ORDERS), wire.ProfileStack((0,), story.now - since - 310)
    story.say(wire.Profile(42, since, story.now, 50, (HANDLER,), stacks, followed=followed))
    story.steady(0.5)
    assert (routes(story)[ORDERS]["busy_ms"], routes(story)[ORDERS]["blocked_ms"]) == (310, 300)


def test_a_stall_that_is_still_going_on_is_in_its_routes_figures():
    story = Story()
    story.profile(((HANDLER,), 100, PING))
    for lag in range(25, 1000, 50):
        story.sample(lag, route=ORDERS)
    story.say(wire.Profile(42, story.last_beat, story.now, 90, (HANDLER,), (wire.ProfileStack((0,), 975, ORDERS),)))
    assert [routes(story)[ORDERS][name] for name in ("busy_ms", "blocked_ms", "stall_count")] == [975, 975, 1]


def test_a_request_that_sits_through_many_stalls_is_delayed_once():
    story = Story()
    for number in range(8):
        story.requests(wire.RouteCounts(PING, 20, in_flight=1))
        stall = stall_by(story, None, {PING: 1}, {} if number else {PING: 1})
        assert "1 request waited" in stall_line(stall, 42)
    assert routes(story)[PING]["delayed"] == metric(story, "delayed_requests", PING) == 1
    assert story.now - story.loop.stalls.kept[0].start > 10_300
    assert recent(story)[PING].figures.delayed == 1


def test_an_agent_that_does_not_tell_the_first_delay_never_has_more_delayed_than_requests():
    story = Story()
    for _ in range(8):
        story.requests(wire.RouteCounts(PING, 0, in_flight=1))
        stall_by(story, None, {PING: 1})
    assert routes(story)[PING]["delayed"] == metric(story, "delayed_requests", PING) == 1
    assert recent(story)[PING].figures.delayed == 1


@pytest.mark.parametrize(
    ("language", "counted", "first", "delayed"),
    [
        ("python", 1, {}, 0),
        ("python", 101, {ORDERS: 100}, 100),
        # Agents that send no `first`: Python's scaled every count, and Node's none.
        ("python", 100, None, 0),
        ("python", 300, None, 200),
        ("node", 100, None, 99),
    ],
)
def test_the_request_that_blocked_delays_nobody_by_its_weight(language, counted, first, delayed):
    story = Story(language=language)
    story.requests(wire.RouteCounts(ORDERS, 6000), estimated=True, followed=0.0104)
    stall = stall_by(story, ORDERS, {ORDERS: counted}, first)
    assert sum(each.requests for each in stall.delayed) == routes(story)[ORDERS]["delayed"] == delayed


def test_outcomes_add_up_to_the_requests():
    story = Story()
    waiting = wire.RouteCounts(PING, 0, in_flight=1)
    story.requests(wire.RouteCounts(ORDERS, 30, failed=2, abandoned=0), waiting)
    story.requests(wire.RouteCounts(ORDERS, 10, failed=6, abandoned=5), waiting)  # scaled counts, each rounded up
    stall_by(story, ORDERS, {ORDERS: 1}, {})
    assert routes(story)[ORDERS]["outcomes"] == {"ok": 28, "failed": 8, "abandoned": 4}
    assert routes(story)[PING]["outcomes"] == {"ok": 0, "failed": 0, "abandoned": 0}


def test_outcomes_that_were_not_sent_are_unknown():
    story = Story()
    story.requests(wire.RouteCounts(ORDERS, 30), wire.RouteCounts(PING, 0, in_flight=1))
    assert [each["outcomes"] for each in routes(story).values()] == [None, None]


def test_a_request_that_was_not_routed_yet_leaves_no_empty_row():
    story = Story()
    story.requests(wire.RouteCounts("(other)", in_flight=1))
    assert list(routes(story)) == ["(other)"]
    story.requests(wire.RouteCounts(PING, 1))
    assert list(routes(story)) == [PING]
    assert [row.figures.route for row in route_rows([story.loop], whole_run=False)] == [PING]

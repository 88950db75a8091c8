"""Findings when trouble moves, ends or comes back."""

import random

from looptop.model.news import FindingNews
from looptop.model.routes.rows import route_rows
from looptop.outputs.metrics import render_metrics
from looptop.wire import messages as wire
from tests.support.shop import LOAD, RATES, SCORE, stuck_shop
from tests.support.story import Story

POLL = "GET /poll"


def sites(story, rule):
    return [each.site and each.site.line for each in story.loop.findings if each.rule == rule]


def test_each_overload_keeps_its_own_line():
    story = Story()
    story.profile(((SCORE,), 990), seconds=30)
    for seconds, expected in ((2, [SCORE.line]), (5, [LOAD.line, SCORE.line])):
        story.steady(5)
        story.profile(((LOAD,), 990), seconds=seconds)
        assert sites(story, "overloaded") == expected
    story.steady(5)
    story.profile(((RATES,), 990), seconds=5, turns=100_000, events=0)
    assert (sites(story, "spin"), sites(story, "overloaded")) == ([RATES.line], [SCORE.line])


def test_trouble_that_comes_back_is_told_again():
    story = Story()
    news = story.news()
    for _ in range(2):
        stuck_shop(story).census()
        story.steady(30)
    assert [each.finding.rule for each in news if isinstance(each, FindingNews)].count("stuck") == 2


def test_a_count_that_only_wavers_is_no_leak_but_one_that_also_grows_is():
    for growth, expected in ((0, []), (50, [RATES.line])):
        story, chance = Story(), random.Random(1)
        for second in range(1, 200):
            size = 1000 + growth * second + chance.randint(-20, 20)
            story.census(wire.WaitGroup("task", "Future", size, second * 1000, stack=(RATES,)))
        assert sites(story, "leak") == expected


def test_waits_of_the_warm_up_are_left_out():
    story = stuck_shop(Story(warmup_ms=60_000))
    assert not story.loop.findings


def test_waits_that_are_no_longer_counted_are_not_stuck_now():
    story = stuck_shop()
    story.say(wire.Unavailable(42, "waits", "it failed"))
    assert {each.is_open for each in story.loop.findings} == {False}
    story = stuck_shop()
    story.beat((10, 10), running=False)
    assert b"\nlooptop_stuck_waits{" not in render_metrics(story.model.snapshot(), story.model.totals())


def test_a_shared_helper_is_put_down_to_the_route_that_caused_most():
    story = Story()
    for route, ms in (("GET /rare", 300), *[("GET /often", 200)] * 4):
        for lag in range(25, ms, 20):
            story.sample(lag, route=route)
        story.end_stall(ms)
    assert story.loop.findings[0].route == "GET /often"


def test_workers_that_have_ended_are_not_in_the_current_rate():
    story = Story()
    for number in (2, 3):
        story.requests(wire.RouteCounts(POLL, 100, 3))
        story.disconnect()
        story = Story(story.model, source=number, pid=50 + number, now=story.now)
    story.requests(wire.RouteCounts(POLL, 100, 3))
    (row,) = route_rows(story.model.snapshot().current_loops, whole_run=False)
    assert (round(row.a_second), row.figures.in_flight) == (100, 3)


def test_a_routes_share_does_not_shrink_when_the_loop_is_seldom_sampled():
    story = Story()
    story.requests(wire.RouteCounts(POLL, 1))
    story.profile(((SCORE,), 300, POLL))
    story.steady(100, elu=0.3)
    assert 0.28 < route_rows([story.loop], whole_run=True)[0].share < 0.32


def test_a_stall_counts_for_its_route_while_it_lasts():
    story = Story()
    story.requests(wire.RouteCounts(POLL, 1))
    story.sample(2000, route="GET /report")
    first, _ = route_rows([story.loop], whole_run=False)
    assert (first.figures.route, first.figures.stall_count, first.figures.blocked) == ("GET /report", 1, 2000)


def test_a_stall_that_was_not_sampled_is_not_shared_out_among_other_routes():
    story = Story()
    story.requests(wire.RouteCounts(POLL, 1))
    story.stall(3000)
    story.profile(((SCORE,), 20, POLL))
    assert route_rows([story.loop], whole_run=False)[0].share == 0.02

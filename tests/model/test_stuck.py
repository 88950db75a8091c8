"""Requests that stand at one line: patience, who gets past, and what is withdrawn."""

import json

import pytest
from msgspec.structs import replace

from looptop.model.code.excerpt import Excerpt
from looptop.model.events import Finished, Reset, SourceRead
from looptop.model.news import FindingNews, WithdrawnNews
from looptop.outputs.log import Log
from looptop.outputs.stream import Stream
from looptop.wire import messages as wire
from tests.support.story import HANDLER, START, Story, ended, frame, standing

PAY = "GET /pay"


def stuck(story):
    return [each.is_open for each in story.loop.findings if each.rule == "stuck"]


def seconds_until_stuck(story, each_second=(), limit=200, **facts):
    """One request stands at a line. Meanwhile others end as given."""
    for second in range(1, limit):
        story.second(*each_second, waits=[standing(PAY, second * 1000, **facts)])
        if stuck(story):
            return second
    return None


@pytest.mark.parametrize(
    ("earlier", "patience"),
    [
        ({}, 10),
        ({"ok": [4000]}, 10),
        ({"ok": [14_000, *[5] * 1000]}, 28),
        ({"ok": [5], "failed": [30_000] * 9}, 10),
        ({"abandoned": [30_000]}, 10),
    ],
    ids=["new", "quick", "one long answer", "timeouts", "clients left"],
)
def test_patience_is_twice_the_longest_ok_latency(earlier, patience):
    story = Story()
    story.second(ended(PAY, **earlier))
    assert seconds_until_stuck(story) == patience


def test_patience_is_shared_by_workers_and_outlasts_a_reset():
    first = Story()
    first.second(ended(PAY, ok=[14_000]))
    first.model.apply(Reset(first.now))
    assert seconds_until_stuck(Story(first.model, source=2, pid=43, now=first.now)) == 28


@pytest.mark.parametrize(
    ("others", "facts", "seconds"),
    [
        ({"ok": [300]}, {"watched": True, "passed": 500}, 60),
        ({"ok": [2]}, {"watched": True}, 10),
        ({"ok": [300]}, {}, 60),
        ({"failed": [300]}, {}, 10),
        ({}, {"passed": 500}, 60),
    ],
    ids=["they pass", "they go another way", "nobody knows their way", "they fail", "another route passes"],
)
def test_a_line_that_others_get_past_has_six_times_the_patience(others, facts, seconds):
    assert seconds_until_stuck(Story(), [ended(PAY, **others)], **facts) == seconds


def test_a_long_poll_does_not_hide_another_route_at_the_same_line():
    story = Story()
    story.second(ended("GET /poll", ok=[30_000]))
    story.second(waits=[standing("GET /poll", 25_000, unanswered_by=(("GET /poll", 25_000), (PAY, 11_000)))])
    assert [(each.rule, each.route) for each in story.loop.findings] == [("stuck", PAY)]


@pytest.mark.parametrize(
    ("ending", "remains"),
    [
        ({"ok": [12_000]}, False),
        ({"untimed_ok": [12_000]}, False),
        ({"failed": [12_000]}, True),
        ({"abandoned": [12_000]}, True),
        ({"ok": [12_000], "failed": [12_000]}, True),
        ({"ok": [3000]}, True),
        ({}, True),
    ],
    ids=["ok", "left during the answer", "504", "client left", "one of two failed", "another ended", "unknown"],
)
@pytest.mark.parametrize("census_first", [True, False])
def test_it_is_withdrawn_only_if_that_request_ends_ok(ending, remains, census_first):
    story = Story()
    news = story.news()
    assert seconds_until_stuck(story) == 10
    story.second(waits=[standing(PAY, 11_000)])
    if census_first:
        story.census()
    story.requests(ended(PAY, **ending))
    story.census()
    story.steady(1)
    assert stuck(story) == [False] * remains
    assert [type(each) for each in news] == [FindingNews, *[WithdrawnNews] * (not remains)]
    assert any(wait.stuck for wait in story.loop.waits.past) == remains


def test_a_request_that_has_not_reached_its_router_is_stuck_too():
    story = Story()
    story.second(waits=[standing("(other)", 11_000)])
    (finding,) = story.loop.findings
    assert " in handler (other): " in finding.text


@pytest.mark.parametrize(
    ("ending", "remains"),
    [({"untimed_ok": [16_000]}, True), ({"untimed_ok": [25_000]}, False), ({"ok": [16_000]}, False)],
    ids=["left while it stood", "left long after it got further", "answered"],
)
def test_keep_alive_pings_do_not_excuse_a_request_that_still_stands(ending, remains):
    story = Story()
    assert seconds_until_stuck(story) == 10
    for second in range(11, 16):
        story.second(waits=[replace(standing(PAY, second * 1000), unanswered=None)])
    assert stuck(story) == [True]
    story.second(ended(PAY, **ending))
    story.second()
    assert stuck(story) == [False] * remains


def test_a_later_long_answer_does_not_withdraw_a_timeout():
    story = Story()
    seconds_until_stuck(story)
    story.second(ended(PAY, failed=[11_000]))
    for second in range(1, 13):
        story.second(waits=[standing(PAY, second * 1000)])
    story.second(ended(PAY, ok=[13_000]))
    assert stuck(story) == [False]


def test_it_stays_while_that_request_stands_although_its_neighbour_ends_ok():
    story = Story()
    seconds_until_stuck(story)
    story.second(ended(PAY, ok=[11_000]), waits=[standing(PAY, 11_000)])
    story.second(waits=[standing(PAY, 12_000)])
    assert stuck(story) == [True]
    story.second()
    assert stuck(story) == [False]


@pytest.mark.parametrize("how", ["exit", "detach"])
def test_an_answer_after_the_last_census_withdraws_it(how):
    story, stream = Story(), Stream(wake=lambda: None)
    story.model.news.subscribe(stream.put)
    seconds_until_stuck(story)
    story.requests(ended(PAY, ok=[11_000]))
    if how == "exit":
        story.disconnect()
    story.model.apply(Finished(story.now))
    assert stuck(story) == []
    assert "the stuck request at views.py:10 in handler (GET /pay) was only slow" in [*stream.take_lines()][-1]


def test_the_log_tells_of_a_withdrawal(tmp_path):
    story, log = Story(), Log(tmp_path / "log.jsonl", START, tell=pytest.fail)
    story.model.news.subscribe(log.put)
    seconds_until_stuck(story)
    story.second(ended(PAY, ok=[11_000]))
    story.steady(1)
    assert log.close() is None
    lines = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    assert [(each["event"], each["rule"], each["route"]) for each in lines] == [
        ("finding", "stuck", PAY),
        ("withdrawn", "stuck", PAY),
    ]


def test_a_request_whose_ending_is_never_told_is_judged_by_the_next_as_long():
    story = Story()
    seconds_until_stuck(story, at_least=True)
    story.second()
    story.steady(60)
    story.second(ended(PAY, ok=[14_000]))
    assert stuck(story) == []


def test_an_agent_that_tells_no_outcomes_has_its_long_polls_withdrawn():
    story = Story()
    seconds_until_stuck(story)
    story.second(wire.RouteCounts(PAY, 1, latencies=((11_000, 1),)))
    assert stuck(story) == []
    assert seconds_until_stuck(story) == 22


def test_a_request_whose_line_is_found_later_is_one_finding():
    story = Story(language="node")
    assert seconds_until_stuck(story, kind="request", on="Handler", stack=()) == 10
    story.second(waits=[standing(PAY, 11_000, kind="request", on="fetch")])
    assert [each.site.line for each in story.loop.findings] == [HANDLER.line]


def test_routes_with_no_line_are_stuck_each_on_its_own():
    story = Story(language="node")
    story.second(waits=[standing(route, 11_000, kind="request", on="Handler", stack=()) for route in (PAY, "GET /a")])
    assert {each.route for each in story.loop.findings} == {PAY, "GET /a"}


@pytest.mark.parametrize(("line", "seconds"), [("with exporting:", 10), ("time.sleep(30)", None)])
def test_a_line_in_a_thread_counts_unless_it_sleeps(line, seconds):
    story = Story()
    story.model.apply(SourceRead(1, Excerpt(HANDLER.file, HANDLER.line, HANDLER.line, (line,))))
    assert seconds_until_stuck(story, limit=70, on="thread", in_thread=True) == seconds


def lock(line=3, **facts):
    return wire.WaitGroup("task", "Lock", 1, 2000, "lock", stack=(frame(line=line),), **facts)


@pytest.mark.parametrize(
    ("cycles", "unchanged", "found"),
    [([1, 1], 2000, True), ([None, 1], 2000, False), ([1, None, 1], 2000, False), ([1, 1], 0, False)],
)
def test_a_cycle_that_is_seen_twice_running_is_a_deadlock_at_once(cycles, unchanged, found):
    story = Story()
    for cycle in cycles:
        story.census(*(lock(line, unchanged=unchanged, cycle=cycle) for line in (3, 8)))
    assert [each.rule for each in story.loop.findings] == ["deadlock"] * found


@pytest.mark.parametrize("paired", [True, False])
def test_a_lost_permit_is_claimed_only_where_the_waiter_would_release_it_itself(paired):
    story = Story()
    story.census(lock(unchanged=11_000, holders=(), paired=paired))
    assert ("misses its release" in story.loop.findings[0].text) == paired
    assert story.loop.waits.groups[0].holders == (() if paired else None)

import json

import pytest

from looptop.outputs.metrics import render_metrics
from looptop.outputs.report_file import render
from looptop.wire import messages as wire
from tests.support.story import HANDLER, PACKAGES, STDLIB, Story, frame

ACQUIRE = frame(f"{STDLIB}/asyncio/locks.py", 114, "acquire")
RATES = (wire.RouteRequests("GET /rates", 5),)


def group(on="Lock", count=5, longest=12_000, stack=(ACQUIRE, HANDLER), **more):
    return wire.WaitGroup("task", on, count, longest, stack=stack, **more)


def rules(story):
    return [(finding.rule, finding.is_open) for finding in story.loop.findings]


def test_a_lock_that_does_not_change_hands_is_stuck_and_its_holder_is_named():
    story, holders = Story(), (wire.WaitHolder((frame(line=11),)),)
    story.census(group(category="lock", unchanged=12_000, holders=holders, routes=RATES, at_least=True))
    (finding,) = story.loop.findings
    assert finding.text.startswith(
        "5 tasks waited at least 12.0 s on lock at views.py:10 in handler (GET /rates), held at views.py:11"
    )
    assert "looptop_stuck_waits{" in render_metrics(story.model.snapshot(), story.model.totals()).decode()
    story.census()
    assert rules(story) == [("stuck", False)]
    (wait,) = json.loads(render(".json", story.model.report(0)))["loops"][0]["waits"]
    assert (wait["stuck"], wait["routes"], wait["holders"][0]["line"]) == (True, ["GET /rates"], 11)


def test_a_cycle_is_one_deadlock():
    story = Story()
    story.census(*(group(stack=(frame(line=n),), count=1, category="lock", unchanged=11_000, cycle=1) for n in (3, 8)))
    assert rules(story) == [("deadlock", True)]
    assert "views.py:3 in handler and on lock at views.py:8" in story.loop.findings[0].text


@pytest.mark.parametrize(
    "healthy",
    [
        group(category="lock", unchanged=200, unanswered=12_000),
        group(category="lock", unchanged=9000, cycle=1),
        group("Queue.get", longest=1e7),
        group("sleep", category="sleep", unanswered=60_000),
        group("socket", category="stream", unanswered=60_000),
    ],
    ids=["contended", "not yet", "consumer", "sleep", "stream"],
)
def test_what_is_not_stuck(healthy):
    story = Story()
    story.census(healthy)
    assert rules(story) == []


def test_a_task_with_no_line_of_the_users_is_sited_where_it_was_made():
    story = Story()
    story.census(group(stack=(frame(f"{PACKAGES}/client/pool.py"),), made=(frame(line=77),)))
    assert story.loop.waits.groups[0].site.line == 77


def seconds_to_find(limit, at):
    story = Story()
    for second in range(1, limit + 1):
        story.census(group("Event.wait", **at(second)))
        if rules(story):
            return second
    return None


def test_leaks_are_found_in_time():
    assert seconds_to_find(10, lambda s: {"count": 50 * s, "longest": s * 1000})
    assert seconds_to_find(600, lambda s: {"count": s, "longest": s * 1000})
    assert seconds_to_find(600, lambda s: {"count": 15 * (s // 15), "longest": s * 1000})


@pytest.mark.parametrize(
    "at",
    [
        lambda s: {"count": 5000, "longest": s * 1000},
        lambda s: {"count": 100 * s, "longest": s * 500},
        lambda s: {"count": 100 * s, "longest": s * 1000, "connected": 100 * s},
        lambda s: {"count": 100 * s, "longest": s * 1000, "due": 60_000 - s * 1000},
        lambda s: {"count": 100 if s < 20 else 900, "longest": s * 1000},
    ],
    ids=["level", "the old end", "connections", "they will end", "one step"],
)
def test_what_is_no_leak(at):
    assert seconds_to_find(50, at) is None

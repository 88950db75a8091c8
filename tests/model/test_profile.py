import json

import pytest

from looptop.model.profile.rows import profile_rows
from looptop.model.profile.state import MAX_PATHS
from looptop.model.profile.view import merge_profiles
from looptop.outputs.report_file import render
from looptop.wire import messages as wire
from tests.model.test_bounds import size_of
from tests.support.recordings import FIXTURES, replayed
from tests.support.story import HANDLER, PACKAGES, STDLIB, Story, frame

SCORE, SCORE_TOO = (frame("/srv/app/rank.py", line, "score") for line in (12, 13))
ROUTER = frame(f"{PACKAGES}/starlette/routing.py", 70, "handle")
TURN = frame(f"{STDLIB}/asyncio/base_events.py", 1900, "_run_once")


def findings(story):
    return {finding.rule: finding for finding in story.loop.findings}


def test_time_goes_to_each_samples_site_and_the_rest_is_unattributed():
    story = Story()
    story.profile(
        ((ROUTER, SCORE, HANDLER), 300, "GET /rank"), ((SCORE_TOO,), 100), ((ROUTER,), 50), ((), 50), seconds=15
    )
    (loop,) = json.loads(render(".json", story.model.report(0)))["loops"]
    assert [(each["site"]["line"], each["share"]) for each in loop["profile"]["lines"]] == [
        (12, 0.6),
        (13, 0.2),
        (70, 0.1),
    ]
    assert (loop["profile"]["unattributed"], loop["profile"]["busy_ms"], loop["profile"]["samples"]) == (
        0.1,
        7500,
        1500,
    )
    recent = merge_profiles(story.loop.profile.recent)
    assert recent.busy == 5000
    assert [(row.name, row.share) for row in profile_rows(recent, "package")] == [
        ("your code", 0.8),
        ("starlette", 0.1),
    ]
    assert "60%  rank.py:12 in score (GET /rank)" in render(".txt", story.model.report(0))


def test_what_was_not_measured_is_null():
    (loop,) = json.loads(render(".json", Story().model.report(0)))["loops"]
    assert (loop["profile"], loop["routes"], loop["waits"]) == (None, None, None)


def test_overloaded_names_the_hottest_line_of_a_function_that_holds_a_third():
    story = Story()
    spread = [((frame(line=n, function=f"f{n}"),), 60) for n in range(10)]
    story.profile(((SCORE,), 200, "GET /rank"), ((SCORE_TOO,), 170, "GET /rank"), *spread, seconds=5)
    found = findings(story)["overloaded"]
    assert (found.site.line, found.route, found.is_open, "more processes" in found.text) == (
        12,
        "GET /rank",
        True,
        False,
    )
    story.steady(4)
    assert (findings(story)["overloaded"].is_open, findings(story)["overloaded"].site.line) == (False, 12)


def test_only_spread_time_is_told_to_run_more_processes():
    story = Story()
    story.profile(*(((frame(line=n, function=f"f{n}"),), 97) for n in range(10)), seconds=5)
    assert (findings(story)["overloaded"].site, "more processes" in findings(story)["overloaded"].text) == (None, True)


@pytest.mark.parametrize(
    ("own_ms", "turns", "events", "rule"),
    [
        (900, 100_000, 0, "spin"),
        (100, 2000, 0, "spin"),
        (100, None, None, "spin"),
        (900, 2000, 0, "overloaded"),
        (100, 30_000, 30_000, "overloaded"),
    ],
    ids=["one poller", "many pollers", "turns unknown", "chunks", "real I/O"],
)
def test_a_spin_is_told_from_work(own_ms, turns, events, rule):
    story = Story()
    story.profile(((HANDLER,), own_ms), ((TURN,), 990 - own_ms), seconds=5, turns=turns, events=events)
    assert list(findings(story)) == [rule]
    assert rule != "spin" or findings(story)["spin"].site.line == HANDLER.line


def test_a_spin_that_no_sample_caught_is_blamed_on_the_line_that_queued_a_turn():
    story = Story()
    story.profile(((TURN,), 990), turns=100_000, events=0, queued_by=(HANDLER,))
    story.profile(((TURN,), 990), seconds=4, turns=100_000, events=0)
    assert findings(story)["spin"].site.line == HANDLER.line


def test_endless_new_stacks_take_bounded_memory_and_leave_the_lines_shares_exact():
    story, sizes = Story(), []
    for second in range(40):
        story.profile(*(((SCORE, frame(line=second * 500 + n)), 1) for n in range(500)), ((HANDLER,), 125))
        sizes.append(len(story.loop.profile.overall.times))
        if second == 31:
            early = size_of(story.model)
    assert max(sizes) <= MAX_PATHS
    assert size_of(story.model) < early * 1.4
    assert [row.share for row in profile_rows(story.loop.profile.overall)] == pytest.approx([0.8, 0.2])


def test_an_agent_that_cannot_is_not_shown_as_having_nothing():
    story = Story()
    story.say(wire.Unavailable(42, "profile", "it has no clock"))
    assert story.loop.unmeasured == {"profile": "it has no clock"}
    story.profile(((HANDLER,), 10))
    assert story.loop.unmeasured == {}
    assert "older" in replayed(FIXTURES / "format1-node.rec").snapshot.loops[0].unmeasured["waits"]

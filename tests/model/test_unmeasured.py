"""What an agent cannot measure, or fails to, is said wherever its figures would be."""

import json
import re

import pytest

from looptop.model import events
from looptop.model.model import MAX_RESTING_LOOPS, Model
from looptop.model.report.verdict import state_now
from looptop.model.settings import Settings
from looptop.outputs.report_file import render
from looptop.outputs.text import summary
from looptop.recording.introductions import Introductions
from looptop.wire import messages as wire
from tests.support.story import HANDLER, START, Story

REASON = "the agent failed with KeyError at tracker.py:41"


def fail(story, feature, reason=REASON, loop=None):
    story.say(wire.Unavailable(story.tid if loop is None else loop, feature, reason, failed=True))


def unmeasured(model):
    return json.loads(render(".json", model.report(0)))["unmeasured"]


def html_section(story, name):
    return re.search(rf'<section id="{name}".*?</section>', render(".html", story.model.report(0)), re.DOTALL)[0]


@pytest.mark.parametrize(
    ("feature", "heading", "section", "lead"),
    [
        ("routes", "Routes", "routes", "Routes are not measured"),
        ("waits", "Waits", "waits", "Waits are not measured"),
        ("profile", "Busy time by line", "profile", "Busy time is not measured"),
        ("agent", "for 1.0 s", "verdict", "Some figures may be missing"),
    ],
)
def test_a_failure_stands_where_its_figures_would(feature, heading, section, lead):
    story = Story()
    story.steady(1)
    assert unmeasured(story.model) == []
    assert "● OK" in html_section(story, "verdict")
    fail(story, feature)
    assert unmeasured(story.model) == [{"feature": feature, "pid": 42, "reason": REASON}]
    assert re.search(rf"{heading}\n +{lead}, because {REASON}\.", summary(story.model.report(0)))
    assert f"{lead}, because {REASON}." in html_section(story, section)
    assert "◆ UNKNOWN" in html_section(story, "verdict")


def test_a_failure_outlasts_later_figures_a_reset_and_its_process():
    story = Story()
    fail(story, "routes")
    story.model.apply(events.Reset(story.now))
    story.requests(wire.RouteCounts("GET /", 3))
    story.disconnect()
    assert f"GET /: 3 requests\n    Routes may be incomplete, because {REASON}." in summary(story.model.report(0))
    assert all(text in html_section(story, "routes") for text in ("GET /", REASON))


def test_a_limit_that_is_no_failure_ends_with_the_next_figures():
    story = Story()
    story.say(wire.Unavailable(42, "profile", "it has no clock."))
    assert unmeasured(story.model) == [{"feature": "profile", "pid": 42, "reason": "it has no clock"}]
    story.profile(((HANDLER,), 100))
    assert unmeasured(story.model) == []


def test_a_failure_before_any_loop_is_kept():
    model = Model(Settings(), START)
    model.apply(events.Connected(1, START, 7, wire.Hello(1, 7, START, "python")))
    model.apply(events.Heard(1, START, wire.Unavailable(0, "agent", REASON, failed=True)))
    model.apply(events.Disconnected(1, START))
    assert unmeasured(model) == [{"feature": "agent", "pid": 7, "reason": REASON}]


def test_workers_that_fail_alike_are_told_of_once_and_named():
    first = Story()
    told = first.news()
    for pid in range(50, 55):
        worker = Story(first.model, source=pid, pid=pid)
        fail(worker, "waits")
        fail(worker, "waits")
    assert [each.text for each in told] == [f"Waits may be incomplete in pid 50, because {REASON}."]
    assert [each["pid"] for each in unmeasured(first.model)] == [50, 51, 52, 53, 54]
    assert "Waits are not measured in pids 50, 51, 52 and 2 more, because" in summary(first.model.report(0))


def test_a_flood_of_reasons_is_bounded_and_hides_no_other_feature():
    story = Story()
    for number in range(1000):
        fail(story, "routes", f"reason {number}")
    fail(story, "waits")
    features = [each["feature"] for each in unmeasured(story.model)]
    assert len(features) < 50
    assert "waits" in features


def test_a_reason_stays_text():
    story = Story()
    fail(story, "routes", "<script>\x1b[2J")
    assert r"<script>\x1b[2J" in summary(story.model.report(0))
    assert r"&lt;script&gt;\x1b[2J" in html_section(story, "routes")


def test_with_detail_off_only_the_agents_other_failures_matter():
    story = Story(detail="off")
    fail(story, "routes", "another reader asked for this")
    fail(story, "agent")
    reasons = {each["feature"]: each["reason"] for each in unmeasured(story.model)}
    assert reasons == {"agent": REASON} | dict.fromkeys(wire.FEATURES, "--detail is off")
    assert "Routes" not in summary(story.model.report(0))


def test_a_loop_that_is_seen_only_from_outside_is_not_said_to_have_an_old_agent():
    model = Model(Settings(), START)
    model.apply(events.LoopStuck(1, 7, 7, START, START + 500, "MainThread", "asyncio", 1, "/usr/lib", (HANDLER,), 0))
    assert {each["reason"] for each in unmeasured(model)} == {"its loop has been too stuck to start the agent"}


def test_such_a_loop_that_computes_on_a_crowded_host_is_not_said_to_be_in_a_call():
    model, about = Model(Settings(), START), ("MainThread", "asyncio", 1, "/usr/lib", (HANDLER,))
    for ms in (500, 1000, 1500):
        model.apply(events.LoopStuck(1, 7, 7, START, START + ms, *about, cpu=0.3 * ms, run_delay=0.68 * ms))
    assert model.snapshot().loops[0].stalls.current.cause == "cpu"


def test_a_later_part_of_a_recording_has_every_failure():
    earlier, model = Introductions(), Model(Settings(), START)
    earlier.add(events.Connected(1, START, 7, wire.Hello(1, 7, START, "python")))
    for reason in ("one", "two"):
        earlier.add(events.Heard(1, START, wire.Unavailable(7, "routes", reason, failed=True)))
    for event in earlier.events():
        model.apply(event)
    assert [each["reason"] for each in unmeasured(model)] == ["one", "two"]


def test_the_failure_of_a_worker_that_was_replaced_long_ago_is_not_of_the_present():
    first = Story(source=1, pid=1)
    fail(first, "routes")
    assert state_now(first.model.snapshot()) == "unknown"
    last = first
    for pid in range(2, MAX_RESTING_LOOPS + 4):
        last.disconnect()
        last = Story(first.model, source=pid, pid=pid, now=last.now + 1)
    snapshot = first.model.snapshot()
    assert (snapshot.loops[0].pid > 1, state_now(snapshot)) == (True, "ok")

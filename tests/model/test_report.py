"""The one report: workers are added up once, and every output leads with its verdict."""

import html
import json

import pytest

from looptop.model import events
from looptop.model.model import MAX_RESTING_LOOPS
from looptop.model.report.entries import all_waits
from looptop.model.report.verdict import gravest_open
from looptop.model.routes.rows import route_rows
from looptop.outputs.json_report import parse_report
from looptop.outputs.report_file import render
from looptop.outputs.text import summary
from looptop.wire import messages as wire
from tests.support.shop import busy_shop, stuck_shop
from tests.support.story import PACKAGES, START, Story, frame


def served(route="GET /", requests=100, ms=10.0, failed=0, abandoned=0):
    return wire.RouteCounts(route, requests, 0, ((ms, requests - abandoned),), failed, abandoned)


def workers(number, work, side_by_side=False):
    """Each does `work`, and ends."""
    model, now = None, START
    for pid in range(1, number + 1):
        work(story := Story(model, source=pid, pid=pid, now=START if side_by_side else now))
        story.disconnect()
        model, now = story.model, story.now
    return model


def as_json(model):
    return json.loads(render(".json", model.report(0)))


@pytest.mark.parametrize(("side_by_side", "rate"), [(False, 100), (True, 1000)])
def test_ten_workers_at_100_requests_a_second(side_by_side, rate):
    model = workers(10, lambda story: [story.requests(served()) for _ in range(3)], side_by_side)
    report = as_json(model)
    assert (report["routes"][0]["requests"], report["routes"][0]["per_second"]) == (3000, rate)
    assert report["overall"]["requests_per_s"] == rate
    assert route_rows(model.snapshot().loops, whole_run=True)[0].a_second == pytest.approx(rate)


def test_percentiles_and_outcomes_are_of_all_workers():
    def work(story):
        story.requests(served(requests=100, ms=10.0) if story.tid == 1 else served("GET /", 80, 400.0, 4, 1))

    (route,) = as_json(workers(3, work))["routes"]
    assert route["latency_ms"] == {"p50": 400, "p99": 400, "max": 400, "mean": pytest.approx(248.84)}
    assert route["outcomes"] == {"ok": 250, "failed": 8, "abandoned": 2}


def test_outcomes_are_unknown_if_one_worker_did_not_report_them():
    model = workers(2, lambda story: story.requests(served() if story.tid == 1 else wire.RouteCounts("GET /", 5)))
    report = as_json(model)
    assert (report["routes"][0]["outcomes"], report["verdict"]["state"]) == (None, "unknown")


def test_workers_that_the_model_no_longer_keeps_still_count():
    def work(story):
        story.requests(served())
        if story.tid == 1:
            stuck_shop(story)

    report = as_json(workers(number := MAX_RESTING_LOOPS + 20, work))
    assert (report["loops_omitted"], 1 in {loop["pid"] for loop in report["loops"]}) == (20, False)
    assert (report["routes"][0]["requests"], report["overall"]["watched_s"]) == (number * 100, number + 9)
    assert (report["verdict"]["rule"], report["findings"][0]["pids"]) == ("stuck", [1])


def test_a_finding_of_several_workers_stands_once_and_in_each_loop():
    report = as_json(workers(3, lambda story: story.stall(100 * story.tid + 100), side_by_side=True))
    (finding,) = report["findings"]
    assert (finding["rule"], finding["pids"], finding["open"]) == ("blocking-site", [3, 2, 1], False)
    assert [len(loop["findings"]) for loop in report["loops"]] == [1, 1, 1]
    assert [(site["count"], site["blocked_ms"], site["worst_ms"]) for site in report["sites"]] == [(3, 900, 400)]
    assert report["verdict"]["text"] == f"{finding['text']} The same was found in 2 more processes."


def quiet(story):
    story.requests(served("GET /feed", ms=480.0), served("GET /", failed=2))


def blind(story):
    story.say(wire.Unavailable(42, "waits", "it keeps no list"))
    story.steady(1)


def starved(story):
    for _ in range(4):
        story.silence(400, runnable=1)
        story.end_stall(400)


def rare_stall_then_overload(story):
    story.stall(120)
    story.steady(8, elu=0.99)


def long_stall_then_overload(story):
    story.stall(900)
    story.steady(8, elu=0.99)


@pytest.mark.parametrize(
    ("tell", "state", "rule", "route", "words"),
    [
        (quiet, "ok", None, "GET /feed", "Of 200 requests, 2 failed. The slowest route is GET /feed"),
        (blind, "unknown", None, None, "Waits are not measured, because it keeps no list."),
        (lambda story: (story.say(wire.Dropped(9)), story.steady(1)), "unknown", None, None, "pid 42 were dropped"),
        (lambda story: None, "unknown", None, None, "No event loop was measured."),
        (
            lambda story: (quiet(story), story.model.apply(events.Failed("It broke."))),
            "unknown",
            None,
            "GET /feed",
            "broke",
        ),
        (starved, "trouble", None, None, "The loop waited for a CPU for 1.6 s in 4 stalls."),
        (lambda story: story.stall(300, (), cpu_share=1), "trouble", None, None, "cpu, with no line to blame"),
        (lambda story: (story.stall(900), stuck_shop(story)), "trouble", "stuck", "GET /rates", "rates.py:9"),
        (rare_stall_then_overload, "trouble", "overloaded", None, "busy"),
        (long_stall_then_overload, "trouble", "blocking-site", None, "views.py:10"),
    ],
)
def test_every_output_leads_with_the_verdict(tell, state, rule, route, words):
    tell(story := Story())
    report = story.model.report(0)
    verdict = json.loads(render(".json", report))["verdict"]
    assert (verdict["state"], verdict["rule"], verdict["route"]) == (state, rule, route)
    assert words in verdict["text"]
    for text in (summary(report), render(".txt", report)):
        assert text.startswith(state.upper())
        assert text.splitlines()[0].endswith(verdict["text"])
    assert f">{verdict['text']}</h1>" in html.unescape(render(".html", report))
    on_banner = gravest_open(report.snapshot.loops)
    assert (on_banner and on_banner[1].rule) == rule


def test_cpu_time_and_waits_for_a_cpu_leave_out_start_up():
    story = Story(adopted=False)

    def read(cpu):
        story.model.apply(events.ProcessReading(1, story.now, cpu, 1, 1, 0))

    story.silence(1000, run_delay=0.5)
    read(1.0)
    assert story.stall(1200, (frame("<frozen importlib._bootstrap>"), frame()), cpu_share=1).startup
    for cpu in (0.9, 0.2, 0.4):  # the first reading began during the stall
        story.steady(1)
        read(cpu)
    story.model.apply(events.ThreadReading(1, 42, story.now - 20, story.now, run_delay=15))
    (loop,) = as_json(story.model)["loops"]
    assert (loop["cpu"], loop["cpu_wait_ms"]) == (pytest.approx(0.3), 15)


def test_with_detail_off_the_verdict_is_not_ok():
    story = Story(detail="off")
    story.steady(1)
    verdict = story.model.report(0).verdict
    assert (verdict.state, "--detail is off" in verdict.text) == ("unknown", True)


def test_the_summary_gives_a_routes_median_and_outcomes_and_lists_failures_first():
    story = Story()
    story.requests(*(served(f"GET /{number}") for number in range(20)), served("GET /pay", 9, 250.0, 2, 1))
    lines = summary(story.model.report(0)).partition("  Routes\n")[2].splitlines()
    assert lines[0] == "    GET /pay: 9 requests (6 ok, 2 failed, 1 abandoned), p50 250 ms, p99 250 ms"
    assert lines[1] == "    GET /0: 100 requests (all ok), p50 10 ms, p99 10 ms"
    assert lines[-1] == "    and 13 more"


def test_the_summary_lists_a_lone_long_wait_and_gives_no_age_that_is_unknown():
    story = Story()
    story.census(
        wire.WaitGroup("task", "Event.wait", 1, 8000, stack=(frame("/srv/app/boot.py", 5, "main"),)),
        wire.WaitGroup("task", "sleep", 1, 8000, stack=(frame(f"{PACKAGES}/aiohttp/web.py", 415, "serve"),)),
        wire.WaitGroup("task", "Queue.get", 3, 0, at_least=True, stack=(frame("/srv/app/jobs.py", 8, "work"),)),
    )
    assert summary(story.model.report(0)).partition("  Waits\n")[2].splitlines() == [
        "    3 tasks on queue at jobs.py:8 in work",
        "    1 task on event at boot.py:5 in main, longest 8.0 s",
    ]
    assert "least 0 ms" not in render(".html", story.model.report(0))


def test_a_report_that_is_read_back_is_the_same_report():
    story = stuck_shop(busy_shop())
    story.stall(300)
    starved(story)
    saved = render(".json", report := story.model.report(0))
    read = parse_report(saved.encode())
    assert json.loads(render(".json", read)) == json.loads(saved)
    assert summary(read) == summary(report)
    assert render(".folded", read) == render(".folded", report)


def test_late_heartbeats_do_not_shorten_the_time_watched_or_the_time_busy():
    story = Story()
    story.steady(9, lag=8, elu=0.5)
    story.model.apply(events.ProcessReading(1, story.now, 0.5, 1, 1, 0))
    overall = story.model.report(0).overall
    assert (overall.watched_s, overall.loop_s, overall.busy_s, overall.cpu_s) == (9, 9, 4.5, 4.5)


@pytest.mark.parametrize(("came_after_ms", "watched_s"), [(0, 10), (9000, 1)])
def test_a_doze_is_time_watched_unless_it_was_before_looptop_came(came_after_ms, watched_s):
    story = Story(now=START + came_after_ms)
    story.say(wire.Loop(43, START, "other", "asyncio", adopted=True))
    story.tid, story.now, story.last_beat = 43, START + 9000, START + 9000
    story.say(wire.Dozed(43, START, story.now))
    story.steady(1)
    assert story.model.report(0).overall.watched_s == watched_s


@pytest.mark.parametrize(("side_by_side", "counted"), [(False, 1), (True, 3)])
def test_the_last_reading_leaves_out_workers_that_were_replaced(side_by_side, counted):
    def work(story):
        story.steady(3)
        story.say(wire.Counters(story.tid, story.now, tasks=7, heap=wire.Heap(50 * 2**20, 2**30)))
        story.census(wire.WaitGroup("task", "Queue.get", 7, 10, stack=(frame(),)))

    text = summary(workers(3, work, side_by_side).report(0))
    assert f"At the last reading: {7 * counted} tasks, a heap of {50 * counted} MB" in text
    assert f"    {7 * counted} tasks on queue" in text


def test_the_collections_of_a_process_are_not_those_of_its_worker_thread():
    story = Story(language="node")
    story.say(wire.Loop(43, START, "worker 1", "node", role="worker"))
    for loop, collections in ((42, 90), (43, 2)):
        story.say(wire.Counters(loop, story.now, gc=wire.Collections(collections, 100, 5)))
    assert "90 collections" in summary(story.model.report(0))


@pytest.mark.parametrize(
    ("stalls", "side_by_side", "state"),
    [((1,) * 8, True, "ok"), ((4, *[0] * 7), True, "trouble"), ((2,) * 8, False, "trouble")],
)
def test_workers_waits_for_a_cpu_are_not_added_up_against_the_length_of_one(stalls, side_by_side, state):
    def work(story):
        story.steady(5)
        for _ in range(stalls[story.tid - 1]):
            story.silence(400, runnable=1)
            story.end_stall(400)

    assert workers(8, work, side_by_side).report(0).verdict.state == state


def test_one_workers_wait_for_a_cpu_counts_although_another_stalled_in_the_same_way_without_waiting():
    def work(story):
        story.steady(5)
        if story.tid == 1:
            story.stall(90, (), cpu_share=1)
            return
        for _ in range(20):
            story.silence(80, runnable=0.6, cpu=0.4)
            story.stall(80, (), cpu_share=0.4)

    verdict = workers(2, work, side_by_side=True).report(0).verdict
    assert verdict.text.startswith("The loop waited for a CPU for 1.6 s in 20 stalls.")


def test_the_dashboards_waits_of_the_whole_run_leave_out_a_worker_that_was_replaced():
    def work(story):
        story.census(wire.WaitGroup("task", "Queue.get", 7, 10, stack=(frame(),)))

    work(story := Story(workers(1, work), source=2, pid=2, now=START + 1000))
    assert [wait.count for wait in all_waits(story.model.snapshot().loops)] == [7]


def test_once_all_workers_have_ended_the_dashboard_and_the_report_list_the_same_waits():
    def work(story):
        story.steady(5)
        story.census(wire.WaitGroup("task", "Queue.get", 7, 10, stack=(frame(),)))

    model = workers(3, work)
    assert [wait.count for wait in model.report(0).waits] == [7]
    assert [wait.count for wait in all_waits(model.snapshot().loops)] == [7]


def test_once_all_workers_have_ended_the_last_picture_leaves_out_those_that_ended_long_before():
    snapshot = workers(4, lambda story: story.steady(6)).snapshot()
    assert [loop.pid for loop in snapshot.current_loops] == [4]


def test_a_loop_that_ends_in_its_warm_up_has_a_span_of_no_length():
    (story := Story(warmup_ms=60_000)).steady(2)
    assert as_json(story.model)["loops"][0]["span_s"] == [2, 2]

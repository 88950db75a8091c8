"""Start-up, workers, imports, finalizers, callers and the ranking of sites."""

import json

import pytest

from looptop.model.code.excerpt import Excerpt
from looptop.model.events import Reset, SourceRead
from looptop.model.stalls.log import KEEP_SITES
from looptop.outputs.health_check import check_health
from looptop.outputs.report_file import render
from looptop.wire import messages as wire
from tests.support.story import AGENT, HANDLER, PACKAGES, START, STDLIB, Story, frame

IMPORTING = frame("<frozen importlib._bootstrap>", 1, "_find_and_load")
SERVER = frame(f"{PACKAGES}/uvicorn/importer.py", 19, "import_from_string")
MODULE = frame("/srv/app/main.py", 3, "<module>")


def test_a_servers_import_of_the_app_is_start_up():
    story = Story(adopted=False)
    story.sample(1500, (IMPORTING, MODULE, IMPORTING, SERVER), cpu_share=1)
    assert story.loop.health == "ok"
    assert check_health(story.model.snapshot())["ok"]
    stall = story.end_stall(1510, cpu_share=1)
    assert (stall.startup, stall.site.line, "--warmup" in stall.advice) == (True, 3, True)
    assert (story.loop.health, story.loop.findings, story.model.snapshot().worst_lag) == ("ok", (), 1510)
    story.steady(1)
    story.stall(100)
    assert [total.worst.startup for total in story.loop.stalls.sites] == [False, True]
    (loop,) = json.loads(render(".json", story.model.report(0)))["loops"]
    assert [each["startup"] for each in loop["stalls"]] == [False, True]


def test_a_start_up_that_hangs_is_never_ok():
    story, stack = Story(adopted=False), (IMPORTING, MODULE, IMPORTING, SERVER)
    story.sample(20_000, stack)
    verdict = story.model.report(0).verdict
    assert (verdict.state, "starting for 20.0 s at main.py:3" in verdict.text) == ("unknown", True)
    story.sample(31_000, stack)
    verdict = story.model.report(0).verdict
    assert (verdict.state, verdict.site.line, story.loop.health) == ("trouble", 3, "blocked")
    assert not check_health(story.model.snapshot())["ok"]
    assert story.end_stall(31_010).startup
    assert story.model.report(0).verdict.state == "ok"


def test_what_is_not_start_up():
    assert not Story(adopted=False).stall(300).startup  # the user's own first line
    assert not Story(adopted=True).stall(300, (SERVER,)).startup
    rested, never_idle, joined_late = Story(adopted=False), Story(adopted=False), Story(adopted=False)
    rested.steady(0.15)
    never_idle.steady(31, elu=1)
    joined_late.say(wire.Dropped(100))
    assert [story.stall(300, (SERVER,)).startup for story in (rested, never_idle, joined_late)] == [False] * 3


def test_start_up_ends_with_the_first_request_served_although_the_loop_was_never_idle():
    story = Story(adopted=False)
    assert story.stall(300, (SERVER,), cpu_share=1, then_elu=1).startup
    story.say(wire.Routes(42, START, story.now, (wire.RouteCounts("GET /", in_flight=5),)))
    story.stall(300, (SERVER,), cpu_share=1, then_elu=1)
    story.steady(0.3, elu=1)
    assert [stall.startup for stall in story.loop.stalls.kept] == [True, True]
    for lag in range(25, 900, 50):
        story.sample(lag, (SERVER,), cpu_share=1, callback=lag)
    story.beat((910, 0))
    story.say(wire.Routes(42, START, story.now, (wire.RouteCounts("GET /", 400),), first_ended=800))
    story.steady(0.4, elu=1)
    assert not story.loop.stalls.kept[-1].startup
    assert not story.stall(300, (SERVER,), cpu_share=1).startup


def test_the_runtime_loading_a_built_in_is_start_up_at_any_time():
    codec, by_name = frame(f"{STDLIB}/encodings/__init__.py"), frame(f"{STDLIB}/importlib/__init__.py")
    module = frame(f"{STDLIB}/stringprep.py", 1, "<module>")
    stacks = [(module, IMPORTING, codec, HANDLER), (module, IMPORTING, HANDLER), (IMPORTING, by_name, HANDLER)]
    assert [Story().stall(100, stack, cpu_share=1).startup for stack in stacks] == [True, False, False]
    for loading_ms, is_start_up in ((200, True), (100, False)):
        story = Story(language="node")
        for lag in range(25, 300, 10):
            story.sample(lag, cpu_share=1, loading=lag < loading_ms)
        assert story.end_stall(300, cpu_share=1).startup == is_start_up
        assert bool(story.loop.findings) != is_start_up


def test_brief_work_with_no_line_as_an_agent_joins_is_looptops_own():
    def held_gil(story, ms=120):
        return story.end_stall(ms, others_share=1, idle=ms, late=ms - 25)

    joined, later = Story(), Story()
    later.steady(3)
    assert "setting up its agent" in held_gil(joined).advice
    assert (joined.loop.health, joined.model.report(0).verdict.state) == ("ok", "ok")
    assert not any(each.startup for each in (held_gil(later), held_gil(Story(), 400), Story().stall(120, cpu_share=1)))


def test_a_function_that_is_only_being_entered_leaves_the_time_to_its_caller_as_a_guess():
    callee, blamed = frame(line=2, function="cell"), []
    callers = HANDLER, frame(line=3, function="cell"), frame("/node_modules/a/a.js"), HANDLER
    for caller, line in zip(
        callers, [*["function cell(text) {"] * 3, "const cell = () => { for (;;); };"], strict=True
    ):
        story, stack = Story(language="node"), (callee, caller)
        story.model.apply(SourceRead(1, Excerpt(callee.file, 2, 2, (line,))))
        for lag in range(25, 300, 10):
            story.sample(lag, stack, cpu_share=1, entering=True)
        stall = story.end_stall(300, cpu_share=1)
        blamed.append((stall.site.line, stall.certainty))
    assert blamed == [(HANDLER.line, "after"), (3, "live"), (2, "live"), (2, "live")]


def test_a_librarys_import_is_start_up_although_the_loop_has_waited_for_a_file():
    story = Story(adopted=False)
    story.steady(2)
    assert story.stall(300, (IMPORTING, SERVER)).startup
    assert story.loop.findings == ()
    assert not story.stall(300, (IMPORTING, HANDLER)).startup
    story.steady(30)
    assert not story.stall(300, (IMPORTING, SERVER)).startup


def test_a_librarys_work_before_a_servers_first_request_is_no_finding_unless_it_comes_again():
    story = Story(adopted=False)
    story.steady(2)
    assert not story.stall(300, (SERVER,)).startup
    story.stall(200)
    story.requests(wire.RouteCounts("GET /", 1))
    assert [each.site.file for each in story.loop.findings if each.site] == [HANDLER.file]
    story.stall(300, (SERVER,))
    story.steady(1)
    assert [each.site.file for each in story.loop.findings if each.site] == [SERVER.file, HANDLER.file]


def test_a_worker_is_left_out_until_it_serves():
    story = Story(language="node")
    story.say(wire.Loop(42, story.now, "worker 1", "node", role="worker"))
    story.sample(2000, cpu_share=1)
    assert (story.loop.health, story.loop.findings, story.model.snapshot().worst_lag) == ("ok", (), 0)
    assert check_health(story.model.snapshot())["ok"]
    story.end_stall(2010)
    story.model.apply(Reset(story.now))
    story.say(wire.Loop(42, story.now, "worker 1", "node"))
    story.stall(300)
    assert (story.loop.health, story.model.snapshot().worst_lag) == ("degraded", 300)


def test_a_doze_is_idle_time_and_neither_lag_nor_missed_beats():
    story = Story()
    story.steady(1, elu=1)
    for _ in range(3):
        story.now = story.last_beat + 1000
        story.say(wire.Dozed(42, story.last_beat, story.now, quiet=1000))
        story.last_beat = story.now
        story.silence(1000)
        assert story.loop.stalls.current is None
    figures = story.loop.lag.overall
    assert (figures.seen, figures.expected, figures.lag.max, figures.elu) == (100, 100, 0, 0.25)
    story.silence(500)
    assert story.loop.health == "blocked"


def test_a_batch_that_is_as_late_as_its_agent_said_is_no_stall():
    story = Story(language="node")
    story.steady(1)
    story.now = story.last_beat + 10
    story.say(wire.Beats(42, story.last_beat, ((10, 10),), quiet=150))
    story.silence(290)
    assert story.loop.stalls.current is None
    story.silence(100)
    assert story.loop.health == "blocked"


def test_an_import_is_blamed_on_the_line_that_began_it():
    story = Story()
    for lag in range(25, 400, 10):
        story.sample(lag, (frame(f"/srv/app/part{lag}.py", lag, "<module>"), IMPORTING, MODULE, IMPORTING, HANDLER), 1)
    stall = story.end_stall(400, cpu_share=1)
    assert (stall.site.line, "at start-up" in stall.advice) == (HANDLER.line, True)


def test_a_finalizer_that_waits_is_not_the_collector():
    story, closing = Story(), frame(f"{PACKAGES}/client/base.py", 7, "__del__")
    for lag in range(25, 500, 10):
        story.sample(lag, (frame(f"{STDLIB}/threading.py", 5, "join"), closing, HANDLER), gc=lag - 1)
    stall = story.end_stall(500, gc=499)
    assert (stall.cause, stall.site.short) == ("blocking-call", "client/base.py:7 in __del__")


def test_many_short_collections_still_are():
    story = Story()
    for lag in range(25, 500, 10):
        story.sample(lag, cpu_share=1, gc=lag * 0.8)
    assert story.end_stall(500, cpu_share=1, gc=400).cause == "gc"


def test_a_late_site_is_ranked_among_ever_new_ones():
    story = Story()

    def stall(line, ms):
        story.sample(ms - 5, (frame(line=line),))
        story.beat((ms + 10, 0))

    for line in range(1000, 1000 + KEEP_SITES):
        stall(line, 200)
    for round_number in range(100):
        stall(7, 60)
        stall(5000 + round_number, 70)
    story.steady(0.1)
    top, *_, rest = story.loop.stalls.sites
    assert (top.worst.site.line, top.count > 90, rest.is_rest) == (7, True, True)
    assert "No stack sample" not in render(".txt", story.model.report(0))


def test_each_caller_of_a_helper_has_its_count_and_time():
    story, helper = Story(), frame("/srv/app/db.py", 3, "query")
    for line, ms in ((10, 100), (10, 100), (20, 300)):
        story.stall(ms, (helper, frame(line=line)))
    (total,) = story.loop.stalls.sites
    assert [(each.frame.line, each.count, each.blocked) for each in total.callers] == [(20, 1, 300), (10, 2, 200)]
    assert "from views.py:10 in handler: 200 ms in 2 stalls" in render(".txt", story.model.report(0))


def test_a_starved_pool_is_named_with_what_its_threads_run():
    story = Story()
    story.steady(1)
    story.say(wire.Counters(42, story.now, pools=(wire.Pool("database", 3, 3, 9, 900, running=((HANDLER,),) * 3),)))
    (finding,) = story.loop.findings
    assert "database pool's 3 threads, for 900 ms on end, while they ran views.py:10" in finding.text
    assert (finding.site.line, finding.is_open) == (10, True)


@pytest.mark.parametrize("called", [HANDLER, frame(f"{PACKAGES}/pydantic/main.py")])
def test_code_under_the_agents_wrapper_is_still_blamed(called):
    stall = Story().stall(300, (called, frame(f"{AGENT}/request.py"), SERVER))
    assert [each.file for each in stall.stack] == [called.file, SERVER.file]


def test_a_librarys_import_is_blamed_on_its_line_that_began_it():
    story, inner = Story(), frame(f"{PACKAGES}/IPython/core.py", 53, "<module>")
    story.steady(1)
    assert story.stall(300, (IMPORTING, inner, IMPORTING, SERVER)).site.file == SERVER.file


def test_one_long_stall_is_no_overload():
    story = Story()
    story.steady(1.2)
    story.stall(5000)
    story.steady(1)
    assert {each.rule for each in story.loop.findings} == {"blocking-site", "lag-spike"}


def test_a_short_collection_that_got_no_cpu_is_starved():
    story = Story()
    story.steady(1)
    story.silence(300, runnable=1, run_delay=0.95)
    stall = story.end_stall(300, cpu_share=0.05, gc=280)
    assert (stall.cause, story.loop.findings) == ("starved", ())

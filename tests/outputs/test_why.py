"""When looptop why has seen enough, and what it prints."""

import json
import re

import jsonschema
import pytest

from looptop.model import events
from looptop.model.answer import is_firm, with_answer
from looptop.model.code.excerpt import Excerpt
from looptop.outputs.json_report import parse_report, render_report
from looptop.outputs.report_file import render
from looptop.outputs.why import render_why
from looptop.wire import messages as wire
from tests.support.processes import ROOT, assert_one_sentence, looptop
from tests.support.recordings import EPOCH, FIXTURES, replayed
from tests.support.schema import check_report
from tests.support.story import HANDLER, Story, ended, frame, standing
from tools.schema import SCHEMA, render_schema

RECORDING = ROOT / "tests/compatibility/34845af/python.rec"


def has_seen_enough(story, looked_s=None):
    report = story.model.report(EPOCH)
    return is_firm(report, looked_s or report.duration_s)


def answer(story, width=None, looked_s=None):
    report = story.model.report(EPOCH)
    looked_s = looked_s or report.duration_s
    return render_why(with_answer(report, looked_s), looked_s, width)


def test_one_short_stall_does_not_end_the_look_and_a_second_does():
    story = Story()
    story.steady(1)
    story.stall(200)
    assert not has_seen_enough(story)
    story.stall(200)
    assert has_seen_enough(story)


def test_a_stall_from_the_agents_history_does_not_end_the_look():
    story = Story()
    story.stall(2000)
    story.steady(30)
    story.second(ended("GET /", ok=[1]))
    assert story.model.report(EPOCH).verdict.rule == "blocking-site"
    assert not has_seen_enough(story, looked_s=4)
    assert "It has cleared" in answer(story)


def test_a_request_that_stands_is_never_ok_and_is_waited_for_until_it_is_stuck():
    story = Story()
    for second in range(1, 11):
        assert not has_seen_enough(story)
        story.second(ended("GET /", ok=[1]), waits=[standing("GET /pay", second * 1000, at_least=True)])
        if second == 4:
            assert answer(story).startswith("UNKNOWN: A request to GET /pay waited for most of 4.0 s.")
            assert "Waiting   1 task on event at views.py:10 in handler (GET /pay), longest at least 4.0" in answer(
                story
            )
    assert has_seen_enough(story)
    assert "Who pays  Requests to GET /pay get no answer." in answer(story)


def test_with_no_request_the_look_is_never_cut_short_and_is_not_ok():
    story = Story()
    story.steady(60)
    assert not has_seen_enough(story)
    assert answer(story).startswith("UNKNOWN: No request came in 1 min 0 s")


def test_routes_that_were_not_measured_are_not_said_to_have_had_no_request():
    story = Story(detail="off")
    story.steady(15)
    assert "No request" not in answer(story)
    assert "Not seen  Busy time, routes, waits, because --detail is off." in answer(story)


def test_a_healthy_service_is_told_what_was_looked_at():
    story = Story()
    for _ in range(12):
        story.second(ended("GET /", ok=[1] * 10))
    verdict, _, looked_at, not_seen, *_ = answer(story).splitlines()
    assert not_seen.startswith("Not seen  What piles up in a plain list")
    assert verdict.startswith("OK: ")
    assert looked_at.startswith("Looked at pid 42 (asyncio) for 12.0 s, 120 requests, lag up to 0 ms, 0% busy")


def test_many_findings_still_fit_one_screen_with_the_line_and_foreign_text_stays_text():
    story = Story()
    for second in range(1, 12):
        waits = [standing(f"GET /\x1b[2J{n}", second * 1000, stack=(frame(line=20 + n),)) for n in range(5)]
        story.second(ended("GET /", failed=[1] * 9), waits=waits)
        story.stall(200, stack=(frame(line=10 + second % 3),))
    site = story.model.report(EPOCH).verdict.site
    source = Excerpt(HANDLER.file, site.line, site.line - 1, ("def pay():", "\tawait bank('\x1b[31m')" + " #" * 90))
    story.model.apply(events.SourceRead(story.source, source))
    story.say(wire.Unavailable(story.tid, "profile", "of a reason"))
    lines = answer(story, 80).splitlines()
    assert (len(lines) <= 22, max(map(len, lines))) == (True, 80)
    assert all(line.isprintable() for line in lines)
    assert any(f"> {site.line}      await bank" in line or f"> {site.line}  await bank" in line for line in lines)
    assert any("8 more findings: stuck, failing, blocking-site" in line for line in lines)


def test_the_published_schema_is_that_of_todays_types():
    assert SCHEMA.read_text() == render_schema(), "Run make schema."
    jsonschema.Draft202012Validator.check_schema(json.loads(SCHEMA.read_text()))


@pytest.mark.parametrize(
    "path", [*sorted(FIXTURES.glob("*.rec")), *sorted(RECORDING.parent.glob("*.rec"))], ids=lambda path: path.name
)
def test_reports_of_real_runs_fit_the_schema_and_wrong_ones_do_not(path):
    report = json.loads(render_report(replayed(path)))
    check_report(report)
    for wrong in ({"verdict": {"state": "fine", "text": ""}}, {"duration_s": "long"}, {"format": 2}, {"new": 1}):
        with pytest.raises(jsonschema.ValidationError):
            check_report(report | wrong)


@pytest.mark.slow
def test_a_saved_run_is_explained_and_its_report_goes_to_stdout():
    report = json.loads(looptop("report", RECORDING, "-o", "-").stdout)
    assert json.loads(looptop("why", RECORDING, "--json").stdout) == report
    for path in (RECORDING, RECORDING.with_suffix(".json")):
        done = looptop("why", path)
        assert (done.returncode, done.stderr) == (0, "")
        assert f"Line      {report['verdict']['site']['file']}:{report['verdict']['site']['line']} in " in done.stdout


@pytest.mark.slow
def test_bad_input_gets_one_sentence(tmp_path):
    (cut := tmp_path / "cut.json").write_bytes(RECORDING.with_suffix(".json").read_bytes()[:2000])
    assert_one_sentence(looptop("why", cut), 1, "cut short")
    assert_one_sentence(looptop("why", ROOT / "LICENSE"), 1, "neither a recording nor a JSON report")
    assert_one_sentence(looptop("why", "gunicorn"), 1, "neither a PID nor a file", "looptop ps")
    assert_one_sentence(looptop("why", 0), 1, "no such process")
    assert_one_sentence(looptop("why", RECORDING, "--inject"), 2, "--inject is for a running process")
    assert_one_sentence(looptop("run", "--report", "-", "--", "true"), 2, "the command's own output")
    assert_one_sentence(looptop("demo", "--report", "-", "--log", "-"), 2, "both write to stdout")
    (cut := tmp_path / "cut.rec").write_bytes(RECORDING.read_bytes()[:-500])
    assert_one_sentence(done := looptop("why", cut), 0, "cut short")
    assert "cut short" in done.stdout  # which may go to a file
    assert "Looked at" in done.stdout
    with open("/dev/full", "w") as full:
        assert_one_sentence(looptop("why", RECORDING, capture_output=False, stdout=full, stderr=-1), 1, "no space")


@pytest.mark.parametrize(("step", "state"), [(50, "UNKNOWN"), (0, "OK")])
def test_a_queue_that_grows_is_not_called_ok_although_it_is_no_backlog_yet(step, state):
    story, routes = Story(), (wire.RouteRequests("GET /order", 1),)
    for second in range(12):
        queue = wire.WaitGroup(
            "queue", "Queue", 1, second * 1000, stack=(HANDLER,), size=100 + step * second, routes=routes
        )
        story.second(ended("GET /order", ok=[2] * 50), waits=[queue])
    said = answer(story)
    assert said.startswith(state), said
    assert f"{100 + step * 11} items in one Queue at views.py:10 in handler (GET /order)" in said
    assert ("kept growing, +50/s" in said) is ("Line      /srv/app/views.py:10" in said) is bool(step)


def test_with_no_request_it_says_what_keeps_the_process_alive():
    story = Story(language="node")
    for second in range(12):
        story.census(wire.WaitGroup("timer", "Interval", 1, second * 1000, "sleep", made=(HANDLER,), keeps_alive=True))
    assert "Alive     because of 1 timer on Interval at views.py:10" in answer(story)


def test_a_stuck_request_with_no_line_is_told_how_to_get_one():
    story = Story(language="node")
    for second in range(13):
        story.second(waits=[standing("GET /hang", second * 1000, "request", "Handler", stack=())])
    said = answer(story)
    assert said.startswith("TROUBLE (stuck)"), said
    assert "send one while looptop looks" in said


def test_fast_growth_of_memory_is_not_called_ok_although_the_look_is_too_short_to_judge_it():
    story = Story()
    for second in range(12):
        story.second(ended("GET /", ok=[1]))
        story.model.apply(events.ProcessReading(story.source, story.now, 0, (50 + 3 * second) * 2**20, 1, 0))
    assert answer(story).startswith("UNKNOWN: Memory grew by 3.0 MB a second")
    assert "Memory    83 MB, up 3.0 MB a second" in answer(story)


def test_an_agents_history_is_no_look_at_its_busy_time_or_its_requests():
    busy, idle = Story(), Story()
    busy.steady(60, lag=5, elu=1)
    assert busy.model.report(EPOCH).verdict.rule == "overloaded"
    assert not has_seen_enough(busy, looked_s=0.2)
    idle.steady(62)
    assert answer(idle, looked_s=2).startswith("UNKNOWN: No request came in 2.0 s")
    assert "for 2.0 s, and at its lag and stalls for 1 min 2 s" in answer(idle, looked_s=2)


def top_of_page(story):
    return re.search(r'<section id="verdict".*?</section>', render(".html", story.model.report(EPOCH)), re.DOTALL)[0]


def test_a_stall_with_no_line_is_not_blamed_on_the_slowest_route_or_hidden_by_start_up():
    story = Story(adopted=False)
    assert story.stall(900, (frame("<frozen importlib._bootstrap>"), HANDLER), cpu_share=1).startup
    counts = wire.RouteCounts("GET /feed", 20, 0, ((400, 20),), 0, 0, spent=(wire.Spent(400, 0, 8000),))
    story.requests(counts, parts=(wire.Part("await", "sleep", stack=(frame("/srv/app/feed.py"),)),), look_every=100)
    story.stall(300, (), cpu_share=1)
    story.steady(1)
    assert story.model.report(EPOCH).verdict.site.file == "/srv/app/feed.py"
    assert "Evidence  cpu: 300 ms of CPU" in answer(story)
    assert ("The main cause" in top_of_page(story), "The line to look at" in top_of_page(story)) == (True, False)


def test_the_evidence_of_gc_pressure_is_a_collection():
    story = Story()
    story.steady(3)
    for _ in range(5):
        story.stall(80, (), cpu_share=1)
    story.end_stall(200, cpu_share=1, gc=200)
    assert answer(story).startswith("TROUBLE (gc-pressure)")
    assert "Evidence  gc: " in answer(story)


def test_a_crash_is_not_blamed_on_an_earlier_stall():
    story = Story()
    story.steady(3)
    story.stall(60, (), cpu_share=1)
    story.disconnect()
    story.model.apply(events.Exited(42, story.now, signal="SIGSEGV"))
    assert ("SIGSEGV" in top_of_page(story), "The main cause" in top_of_page(story)) == (True, False)


def test_a_worker_that_failed_is_told_of_although_no_request_came():
    failed = Story()
    failed.disconnect()
    failed.model.apply(events.Exited(42, failed.now, status=1))
    story = Story(failed.model, source=2, pid=43)
    story.steady(3)
    verdict = answer(story).splitlines()[0]
    assert verdict.startswith("UNKNOWN: No request came")
    assert verdict.endswith("Process 42 exited with status 1.")


def test_a_start_up_that_has_not_ended_is_not_taken_for_a_lack_of_requests():
    story = Story(adopted=False)
    story.sample(12_000, (frame("<frozen importlib._bootstrap>"), HANDLER))
    assert "It had been starting for 12.0 s at views.py:10" in answer(story)


def test_a_saved_run_is_judged_by_the_time_to_be_stuck_that_it_was_made_with():
    story = Story(stuck_ms=60_000)
    for second in range(1, 16):
        story.second(ended("GET /", ok=[1]), waits=[standing("GET /pay", second * 1000)])
    saved = parse_report(render_report(story.model.report(EPOCH)).encode())
    assert "A request to GET /pay waited for most of 15" in with_answer(saved, None).verdict.text

"""--fail-on, and what --max-lag says."""

import sys

import pytest

from looptop.cli.app import looptop as commands
from looptop.cli.checks import Checks
from looptop.cli.options import WatchOptions
from looptop.model.events import Connected, Heard, Reset
from looptop.wire import messages as wire
from tests.support.processes import assert_one_sentence, looptop, write_program
from tests.support.story import Story, ended, frame, standing


def options(*words):
    given = commands.commands["attach"].make_context("attach", list(words)).params
    return WatchOptions(**{name: given[name] for name in WatchOptions.__dataclass_fields__})


def checks(*words):
    return Checks(options(*words))


@pytest.mark.parametrize(
    ("words", "threshold"),
    [("", 50), ("--max-lag 200", 50), ("--max-lag 20", 20), ("--max-lag 0.5", 1), ("--max-lag 20 --threshold 80", 80)],
)
def test_by_default_lag_that_fails_the_limit_is_a_stall_and_so_has_a_line(words, threshold):
    assert options(*words.split()).settings().threshold_ms == threshold


def test_a_finding_counts_after_a_reset_has_cleared_it(capsys):
    story, asked, other = Story(), checks("--fail-on", "lag-spike"), checks("--fail-on", "overloaded")
    story.model.news.subscribe(asked.hear)
    story.model.news.subscribe(other.hear)
    story.stall(1500)
    story.steady(1.1)
    story.model.apply(Reset(story.now))
    story.steady(1)
    assert story.loop.findings == ()
    assert (other.exit_status(story.model.report(0)), asked.exit_status(story.model.report(0))) == (0, 3)
    assert capsys.readouterr().err.startswith("looptop: --fail-on lag-spike fired in pid 42: ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "ending", "status"), [("lag-spike", "", 3), ("gc-pressure", "", 0), ("lag-spike", "exit(7)", 7)]
)
def test_exit_status(tmp_path, rule, ending, status):
    program = write_program(tmp_path, f"async def main(): time.sleep(1.2)\nrun(main())\n{ending}")
    assert looptop("run", "--fail-on", rule, sys.executable, program).returncode == status


def test_with_no_loop_nothing_was_checked():
    assert_one_sentence(looptop("run", "--fail-on", "overloaded", "true"), 1, "No event loop")


@pytest.mark.parametrize(("traces", "status"), [(False, 1), (True, 0), (None, 0)])
def test_sync_io_is_not_passed_by_an_agent_that_traces_none(capsys, traces, status):
    story = Story()
    story.model.apply(Connected(2, story.now, 43, wire.Hello(1, 43, story.now, "python", traces_sync_io=traces)))
    story.model.apply(Heard(2, story.now, wire.Loop(43, story.now, "MainThread", "asyncio")))
    story.model.apply(Heard(2, story.now, wire.Beats(43, story.now, ((10, 10),))))
    story.steady(1)
    assert checks("--fail-on", "sync-io").exit_status(story.model.report(0)) == status
    assert ("No call is traced in pid 43." in capsys.readouterr().err) == bool(status)


@pytest.mark.parametrize("words", [("--fail-on", "lag-spike"), ("--max-lag", "500")])
@pytest.mark.parametrize(("seconds_after", "status"), [(1, 1), (5, 0)])
def test_a_run_that_was_all_warm_up_passes_no_check(words, seconds_after, status, capsys):
    story = Story(warmup_ms=5000)
    story.stall(1500)
    story.steady(seconds_after)
    assert checks(*words, "--warmup", "5").exit_status(story.model.report(0)) == status
    assert ("no loop outlasted --warmup" in capsys.readouterr().err) == bool(status)


def test_a_rule_that_could_never_fire_is_refused():
    assert_one_sentence(looptop("run", "--fail-on", "leak", "--detail", "off", "true"), 2, "could never fire")
    assert_one_sentence(looptop("run", "--fail-on", "sync-io", "true"), 2, "Add --trace-sync-io")


@pytest.mark.slow
@pytest.mark.parametrize(("line", "is_start_up"), [("import slow", True), ("time.sleep(0.4)", False)])
def test_max_lag_points_to_warmup_only_for_start_up(tmp_path, line, is_start_up):
    (tmp_path / "slow.py").write_text("import time; time.sleep(0.4)")
    done = looptop("run", "--max-lag", 200, sys.executable, write_program(tmp_path, f"async def f(): {line}\nrun(f())"))
    assert (done.returncode, "--warmup" in done.stderr.splitlines()[-1]) == (3, is_start_up), done.stderr


def test_max_lag_does_not_name_a_workers_stall(capsys):
    story = Story()
    story.stall(300)
    story.disconnect()
    worker = Story(story.model, source=2, pid=43, now=story.now, language="node")
    worker.say(wire.Loop(43, worker.now, "worker", "node", role="worker"))
    worker.stall(900, (frame("/srv/app/hash.js"),))
    assert checks("--max-lag", "200").exit_status(story.model.report(0)) == 3
    assert "views.py" in capsys.readouterr().err


def test_a_rule_whose_facts_were_unavailable_is_not_passed(capsys):
    story = Story(runtime="gevent")
    story.say(wire.Unavailable(42, "waits", "gevent keeps no list."))
    story.steady(1)
    assert checks("--fail-on", "spin,lag-spike").exit_status(story.model.report(0)) == 0
    assert checks("--fail-on", "leak,deadlock").exit_status(story.model.report(0)) == 1
    assert capsys.readouterr().err == (
        "looptop: --fail-on deadlock,leak could not be checked everywhere. "
        "Waits are not measured, because gevent keeps no list.\n"
    )
    story.stall(1500)
    assert checks("--fail-on", "leak,lag-spike").exit_status(story.model.report(0)) == 3
    assert "lag-spike fired" in capsys.readouterr().err.splitlines()[-1]


def test_a_short_loop_and_a_fault_that_node_cannot_have_pass():
    short = Story()
    short.steady(0.1)
    assert checks("--fail-on", "deadlock,stuck,leak,spin").exit_status(short.model.report(0)) == 0
    node = Story(language="node")
    node.say(wire.Unavailable(42, "waits", "the agent failed", failed=True))
    node.steady(1)
    assert [checks("--fail-on", rule).exit_status(node.model.report(0)) for rule in ("deadlock", "leak")] == [0, 1]


@pytest.mark.parametrize("words", [("--fail-on", "lag-spike"), ("--max-lag", "500")])
def test_an_agent_that_failed_before_it_had_a_loop_passes_no_check(words, capsys):
    story = Story()
    story.steady(1)
    story.model.apply(Connected(2, story.now, 43, wire.Hello(1, 43, story.now, "python")))
    story.model.apply(Heard(2, story.now, wire.Unavailable(0, "agent", "the agent failed", failed=True)))
    assert checks(*words).exit_status(story.model.report(0)) == 1
    assert "in pid 43, because the agent failed." in capsys.readouterr().err


@pytest.mark.parametrize(("ending", "status"), [("ok", 0), ("failed", 3)])
def test_a_stuck_request_counts_after_a_reset_unless_it_was_withdrawn(ending, status):
    story, asked = Story(), checks("--fail-on", "stuck")
    story.model.news.subscribe(asked.hear)
    for second in range(1, 13):
        story.second(waits=[standing("GET /pay", second * 1000)])
    story.second(ended("GET /pay", **{ending: [12_500]}))
    story.second()
    story.model.apply(Reset(story.now))
    story.second()
    assert story.loop.findings == ()
    assert asked.exit_status(story.model.report(0)) == status

"""--fail-on, and what --max-lag says."""

import sys

import pytest

from looptop.cli.app import looptop as commands
from looptop.cli.checks import Checks
from looptop.cli.options import WatchOptions
from looptop.model.events import Reset
from tests.support.processes import assert_one_sentence, looptop, write_program
from tests.support.story import Story


def checks(*words):
    given = commands.commands["attach"].make_context("attach", list(words)).params
    return Checks(WatchOptions(**{name: given[name] for name in WatchOptions.__dataclass_fields__}))


def test_a_finding_counts_after_a_reset_has_cleared_it(capsys):
    story, asked, other = Story(), checks("--fail-on", "lag-spike"), checks("--fail-on", "overloaded")
    story.model.news.subscribe(asked.hear)
    story.model.news.subscribe(other.hear)
    story.stall(1500)
    story.steady(1.1)
    story.model.apply(Reset(story.now))
    story.steady(1)
    assert story.loop.findings == ()
    assert (other.exit_status(story.model.snapshot()), asked.exit_status(story.model.snapshot())) == (0, 3)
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

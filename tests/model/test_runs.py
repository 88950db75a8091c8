import pytest

from looptop.lab.compare import interleaved
from looptop.model.findings.finding import Finding
from looptop.model.lab.comparison import Rounds, compare_rounds, compare_runs
from looptop.model.lab.runs import RunLog
from looptop.wire import messages as wire
from tests.support.story import Story


def runs(*totals_and_speeds, name="job"):
    """Each blocks the loop for its whole time."""
    story = Story()
    story.steady(1)
    for total, speed in totals_and_speeds:
        since = story.now
        story.say(wire.RunStarted(story.tid, since, name))
        story.stall(total)
        story.say(wire.RunEnded(story.tid, since, since + total, name, "42", speed=speed))
        story.steady(1)
    return story.model.snapshot().runs


def test_each_scenario_takes_each_turn():
    assert interleaved(3, 3) == [0, 1, 2, 1, 2, 0, 2, 0, 1]


def test_one_slow_round_does_not_move_the_median():
    problem = Rounds(runs((1000, None), (2500, None), (1100, None)))
    assert problem.total == pytest.approx((1100, 1000, 2500))
    assert problem.typical.total == pytest.approx(1100)
    assert "0.50× the time" in compare_rounds(problem, Rounds(runs((500, None), (550, None), (900, None))), 50)
    assert "about the same time" in compare_rounds(problem, Rounds(runs((800, None), (850, None), (1200, None))), 50)


@pytest.mark.parametrize(
    ("total", "speed", "said"),
    [
        (2000, 500, "2.0× slower"),
        (700, 1500, "1.5× faster"),
        (2000, 1100, None),
        (900, 500, None),  # the totals do not bear it out
        (2000, None, None),
        (2000, 0, None),
    ],
)
def test_a_change_in_the_machines_speed_is_said(total, speed, said):
    sentence = compare_runs(*runs((1000, 1000), (total, speed)), 50)
    assert said in sentence if said else "machine" not in sentence


def test_a_run_keeps_its_own_findings_and_not_those_of_the_run_before():
    log = RunLog("loop", 10)
    log.start("job", 1000, {})
    spin, stuck = (Finding(rule, rule=rule, is_open=True) for rule in ("spin", "stuck"))
    log.note([stuck], at=900)
    log.note([spin, Finding("over", rule="leak")], at=2000)
    assert log.view(2000, [])[0].findings == ()
    log.note([stuck], at=3000)
    log.note([spin], at=6000)
    log.note([], at=7000)
    assert log.view(7000, [])[0].findings == (stuck, spin)

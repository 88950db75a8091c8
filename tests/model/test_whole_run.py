"""The batched path, and what is kept for reports and metrics."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from looptop.model.cause import Cause
from looptop.model.events import ProcessReading
from looptop.model.history import MAX_POINTS
from looptop.model.lag.beats import BeatMeter
from looptop.model.lag.view import LAG_BOUNDS_MS
from looptop.model.stalls.log import KEEP_STACKS
from tests.support.story import START, Story, frame

# Quarters, which add up exactly.
GAPS = st.one_of(st.integers(36, 48), st.integers(4, 400)).map(lambda quarters: quarters / 4)


def whole_run(story):
    return story.model.report(0).whole_runs[story.loop.id]


@given(st.lists(st.lists(GAPS, min_size=1, max_size=25), min_size=1, max_size=4))
def test_a_batch_counts_as_its_beats_would_one_by_one(messages):
    def figures():
        story = Story()
        for gaps in messages:
            story.beat(*((gap, min(gap, 4)) for gap in gaps))
        loop = story.loop
        slots = list(filter(None, loop.lag.timeline.slots))
        drawn = sum(slot.seen for slot in slots), max(slot.lag for slot in slots)
        return (
            loop.lag.overall.lag,
            round(loop.lag.overall.elu, 9),
            loop.lag.overall.seen,
            loop.lag.overall.expected,
            drawn,
        )

    batched = figures()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BeatMeter, "measure_batch", lambda *_: None)
        assert figures() == batched


def test_the_history_of_a_long_run_is_bounded_and_keeps_a_stall_in_its_place():
    story = Story()
    story.steady(1000, elu=0.25)
    story.stall(700)
    story.model.apply(ProcessReading(1, story.now, 0.5, 2**20, 1, 3))
    story.steady(1000, elu=0.25)
    history = whole_run(story).history
    assert MAX_POINTS / 2 <= len(history.points) <= MAX_POINTS
    worst = max(history.points, key=lambda point: point.lag)
    assert worst.lag == 700
    assert worst.at == pytest.approx(START + 1_000_700, abs=history.step)
    assert history.points[10].elu == pytest.approx(0.25)
    assert [point.levels["connections"] for point in history.points if "connections" in point.levels] == [3]


def test_a_stall_that_is_going_on_is_in_the_history_and_the_stacks_but_not_in_the_totals():
    story = Story()
    story.steady(1)
    story.sample(2000)
    assert whole_run(story).history.points[-1].lag == pytest.approx(2000)
    assert sum(each.blocked for each in whole_run(story).stacks) == pytest.approx(2000)
    assert story.model.totals()[story.loop.id].stalls.blocked == 0


def test_totals_count_swallowed_beats():
    story = Story()
    story.steady(1)
    story.stall(95)
    both = story.model.totals()[story.loop.id]
    totals = both.lag
    assert (totals.seen, totals.expected, both.stalls.blocked) == (111, 120, 95)
    assert totals.lag_sum == sum(range(5, 100, 10))
    below = dict(zip(LAG_BOUNDS_MS, totals.lags_up_to, strict=True))
    assert (below[1], below[50], below[100]) == (110, 115, 120)
    assert both.stalls.by_cause == {Cause.BLOCKING_CALL: 1}


def test_stacks_are_bounded_and_lose_no_time():
    story = Story()
    for line in range(1, KEEP_STACKS + 50):
        story.stall(60, stack=(frame(line=line),))
    stacks = whole_run(story).stacks
    assert len(stacks) <= KEEP_STACKS
    assert sum(each.blocked for each in stacks) == pytest.approx(story.loop.stalls.blocked)

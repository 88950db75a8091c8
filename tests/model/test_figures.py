"""Lag, ELU, heartbeats and health."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from looptop.model import events
from looptop.model.histogram import LagHistogram
from looptop.model.snapshot import Health, LoopState
from looptop.wire import messages as wire
from tests.support.story import START, Story

lags = st.lists(st.floats(0, 5000), min_size=1, max_size=20)


@given(lags)
def test_percentiles_agree_with_listing_every_swallowed_beat(late):
    histogram = LagHistogram(10)
    for lag in late:
        histogram.add(lag)
    every = sorted(lag - 10 * missed for lag in late for missed in range(int(lag // 10) + 1))
    summary = histogram.summarize(max(late))
    assert sum(summary.bins) == len(every)
    for share, found in ((0.5, summary.p50), (0.9, summary.p90), (0.99, summary.p99)):
        nearest_ranks = every[max(math.floor(share * len(every)) - 1, 0)], every[math.ceil(share * len(every)) - 1]
        assert nearest_ranks[0] * 0.98 - 0.02 <= found <= nearest_ranks[1] * 1.02 + 0.02


@given(lags, lags)
def test_taking_lag_back_leaves_no_trace(kept, expired):
    touched, untouched = LagHistogram(10), LagHistogram(10)
    for lag in (*expired, *kept):
        touched.add(lag)
    for lag in expired:
        touched.add(lag, -1)
    for lag in kept:
        untouched.add(lag)
    assert touched.summarize(max(kept)) == untouched.summarize(max(kept))


def test_a_stall_weighs_as_much_as_the_beats_it_swallowed():
    story = Story()
    story.steady(8.5)
    story.stall(1400)
    figures = story.loop.overall
    assert figures.lag.p50 == 0
    assert figures.lag.p99 == approx(1300, rel=0.02)
    assert figures.lag.max == story.loop.blocked == 1400
    assert figures.expected - figures.seen == 140
    assert figures.elu == approx(0.14, abs=0.005)


def test_a_stall_of_a_month_is_counted_in_full():
    story = Story()
    story.end_stall(month := 30 * 86400e3)
    assert story.loop.overall.lag.p50 == approx(month / 2, rel=0.02)


def test_the_window_forgets_what_the_whole_run_keeps():
    story = Story()
    story.stall(400)
    story.steady(9)
    assert (story.loop.recent.lag.max, story.loop.health) == (400, Health.DEGRADED)
    story.steady(1.5)
    assert (story.loop.recent.lag.max, story.loop.health) == (0, Health.OK)
    assert story.loop.recent.seen == story.loop.recent.expected == 1000
    assert story.loop.overall.lag.max == 400


def test_a_long_stall_fades_out_of_recent_elu():
    story = Story()
    story.end_stall(60_000)
    story.steady(7.9)
    assert story.loop.recent.elu == approx(0.2, abs=0.01)
    assert story.loop.elu_now == 0


@pytest.mark.parametrize(
    ("lag", "elu", "health"),
    [(9, 0.89, Health.OK), (10, 0.1, Health.SLOW), (0, 0.95, Health.SLOW), (100, 1, Health.DEGRADED)],
)
def test_health(lag, elu, health):
    story = Story()
    story.steady(0.5, lag, elu)
    assert story.loop.health is health


def test_what_is_not_measured_is_unknown():
    story = Story()
    assert (story.loop.overall.lag, story.loop.overall.elu) == (None, None)
    story.steady(1, elu=None)
    story.sample(200)
    assert story.loop.overall.elu is None


def test_a_wait_for_the_gil_inside_the_poll_is_busy_time():
    story = Story()
    story.end_stall(900, others_share=1, idle=910)
    assert story.loop.overall.elu == approx(0.89, abs=0.01)


def test_a_stall_shows_while_it_lasts_and_counts_once():
    story = Story()
    story.sample(30)
    assert story.loop.current_stall is None
    story.sample(300)
    loop = story.loop
    assert (loop.health, loop.current_stall.duration, loop.current_stall.ended) == (Health.BLOCKED, 300, False)
    assert (loop.overall.lag.max, loop.stall_count, loop.timeline.slots[-1].lag) == (300, 1, 300)
    story.end_stall(500)
    assert (story.loop.stall_count, story.loop.blocked, story.loop.current_stall) == (1, 500, None)


def test_silence_is_a_stall_of_at_least_the_time_since_a_batch_was_due():
    story = Story()
    story.steady(1)
    story.silence(140)
    assert story.loop.health is Health.OK
    story.silence(860)
    assert story.loop.current_stall.duration == 900


def test_a_silence_that_the_beats_explain_leaves_nothing_behind():
    story = Story()
    story.silence(1000)
    story.steady(1)
    assert (story.loop.stall_count, story.loop.overall.lag.max) == (0, 0)


def test_time_between_two_loops_on_a_thread_is_not_lag():
    story = Story()
    story.steady(1)
    story.beat((2, 0), running=False)
    story.silence(5000)
    assert (story.loop.state, story.loop.stall_count) == (LoopState.STOPPED, 0)
    story.last_beat = story.now
    story.steady(1)
    assert (story.loop.overall.lag.max, story.loop.overall.seen, story.loop.overall.expected) == (0, 200, 200)


def test_a_process_that_dies_in_a_stall_keeps_its_last_picture():
    story = Story()
    story.sample(700)
    story.disconnect()
    picture = story.loop
    story.silence(20_000)
    assert story.loop == picture
    assert (picture.state, picture.stalls[0].ended, picture.recent.lag.max) == (LoopState.ENDED, False, 700)


def test_the_warm_up_is_left_out_but_a_stall_that_outlasts_it_is_not():
    story = Story(warmup_ms=1000)
    story.stall(300)
    assert (story.loop.state, story.loop.stall_count, story.model.snapshot().worst_lag) == (LoopState.WARMING_UP, 0, 0)
    assert story.stall(1000).duration == story.last_beat - 100 - (START + 1000)


def test_a_reset_clears_the_figures_but_not_the_worst_lag():
    story = Story()
    story.stall(300)
    story.model.apply(events.Reset(story.now))
    story.steady(1)
    assert (story.loop.overall.seen, story.loop.stalls, story.model.snapshot().worst_lag) == (100, (), 300)


def test_lost_messages_are_counted_and_make_no_stall():
    story = Story()
    story.say(wire.Dropped(12))
    story.silence(2000)
    assert (story.loop.events_dropped, story.loop.stall_count) == (12, 0)


def test_a_reused_pid_is_another_loop():
    first = Story()
    first.disconnect()
    Story(first.model, source=2)
    assert [loop.id for loop in first.model.snapshot().loops] == ["42:42", "42:42#2"]


def test_a_run_has_figures_of_its_own_which_stay_frozen():
    story = Story()
    story.stall(2000)
    story.say(wire.RunStarted(42, began := story.now + 2, "blocking"))
    story.sample(600)
    assert not story.model.snapshot().runs[0].ended
    story.say(wire.RunEnded(42, began, began + 1000, "blocking", result="7"))
    story.end_stall(995)
    (run,) = story.model.snapshot().runs
    assert (run.ended, run.total, run.figures.lag.max, run.figures.seen, run.result) == (True, 1000, 995, 1, "7")
    story.stall(3000)
    assert story.model.snapshot().runs == (run,)

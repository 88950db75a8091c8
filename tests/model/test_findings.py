import random

import pytest

from looptop.model.events import ProcessReading
from looptop.wire import messages as wire
from tests.support.story import HANDLER, Story


def findings(story):
    return {finding.rule: finding.text for finding in story.loop.findings}


@pytest.mark.parametrize("seed", range(5))
def test_a_healthy_loop_under_steady_load_gets_none(seed):
    story, noise = Story(), random.Random(seed)
    for second in range(300):
        story.steady(1, lag=noise.expovariate(1 / 2), elu=noise.uniform(0.5, 0.85))
        pool = wire.Pool("executor", 4, 4, noise.randrange(3), waiting=noise.choice([0, 200]))
        story.say(wire.Counters(42, story.now, 50, (pool,), wire.Collections(second, second * 30.0, 9)))
    assert findings(story) == {}


def test_a_stall_of_unknown_cause_does_not_hide_the_others_at_its_line():
    story = Story()
    for lag in range(25, 400, 10):
        story.sample(lag, cpu=None)
    unknown = story.end_stall(400, cpu=None)
    assert (unknown.cause, unknown.site.line, findings(story)) == ("unknown", 10, {})
    story.stall(200)
    assert "views.py:10 in handler blocked the loop for 600 ms in 2 stalls" in findings(story)["blocking-site"]


def test_a_blocking_site_is_named_with_its_cost():
    story = Story()
    story.stall(300)
    story.stall(200)
    assert findings(story).keys() == {"blocking-site"}
    assert "views.py:10 in handler blocked the loop for 500 ms in 2 stalls" in findings(story)["blocking-site"]


def test_one_long_stall_is_a_spike_and_no_overload_or_trend():
    story = Story()
    story.steady(30)
    story.stall(8000, cpu_share=1, every=50)
    story.steady(30)
    assert findings(story).keys() == {"blocking-site", "lag-spike"}


def test_overload_must_last():
    story = Story()
    story.steady(2, elu=0.97)
    story.steady(2)
    assert findings(story) == {}
    story.steady(5, elu=0.97)
    assert "97% busy for 5.0 s" in findings(story)["overloaded"]


def test_a_queue_that_does_not_empty_is_pool_starvation():
    story = Story()
    for queued, waiting in ((28, 0), (12, 800), (0, 0)):
        story.steady(1)
        story.say(wire.Counters(42, story.now, pools=(wire.Pool("anyio", 40, 40, queued, waiting),)))
    assert "Up to 28 jobs queued for the anyio pool's 40 threads, for 800 ms" in findings(story)["pool-starvation"]


def test_a_queues_time_in_the_warm_up_does_not_count():
    story = Story(warmup_ms=3000)
    for seconds, waiting, fires in ((3.1, 2900, False), (1, 3900, True)):
        story.steady(seconds)
        story.say(wire.Counters(42, story.now, pools=(wire.Pool("anyio", 40, 40, 9, waiting),)))
        assert ("pool-starvation" in findings(story)) == fires


def test_gc_pressure_from_many_short_pauses_or_one_long():
    short, long = Story(), Story()
    for second in range(5):
        short.steady(1)
        short.say(wire.Counters(42, short.now, gc=wire.Collections(second * 40, second * 200.0, 8)))
    long.end_stall(300, cpu_share=1, gc=290)
    assert "20%" in findings(short)["gc-pressure"]
    assert "300 ms" in findings(long)["gc-pressure"]


def test_collections_that_waited_for_a_cpu_are_no_gc_pressure():
    one_long, many_short = Story(), Story()
    for second in range(5):
        one_long.steady(1)
        one_long.say(wire.Counters(42, one_long.now, gc=wire.Collections(second // 3, second // 3 * 440.0, 440)))
        many_short.steady(1)
        many_short.model.apply(ProcessReading(1, many_short.now, 0.02, None, None, None))
        many_short.say(wire.Counters(42, many_short.now, gc=wire.Collections(second * 40, second * 200.0, 8)))
    stall = one_long.end_stall(440, cpu_share=0.005, gc=438)
    assert (stall.cause, stall.site) == ("unknown", None)
    assert findings(one_long) == findings(many_short) == {}


def test_sync_io_adds_up_by_site():
    story = Story()
    for times in (3, 4):
        story.say(wire.SyncIo(42, "open", (HANDLER,), times))
    assert "views.py:10 in handler made 7 synchronous open calls" in findings(story)["sync-io"]


@pytest.mark.parametrize(
    ("lag_at", "seconds", "rules"),
    [
        (lambda second: second * 0.5, 60, {"lag-creep"}),
        (lambda second: max(second - 40, 0) * 0.8, 90, {"lag-creep"}),
        (lambda second: second / 50, 1500, {"lag-creep"}),
        (lambda second: 25 if second >= 30 else 1, 60, {"lag-step"}),
        (lambda second: 25 if 30 <= second < 33 else 1, 60, set()),
        (lambda second: 30 - second * 0.5, 60, set()),
    ],
    ids=["creep", "late creep", "slow creep", "step", "blip", "recovery"],
)
def test_trends(lag_at, seconds, rules):
    story, noise = Story(), random.Random(1)
    for second in range(seconds):
        story.steady(1, lag=lag_at(second) + noise.random())
    assert findings(story).keys() == rules
